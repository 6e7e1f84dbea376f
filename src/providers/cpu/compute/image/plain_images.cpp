// The image formats that need no library: uncompressed BMP, and Netpbm's.

#include <array>
#include <bit>

#include "providers/cpu/compute/image/image_codecs.h"

namespace onward::cpu {
namespace {

struct BmpHeader {
  explicit BmpHeader(FileBytes file)
      : pixels(number_at(file, 10, 4)), palette(14 + number_at(file, 14, 4)) {
    // The first version has shorter fields, and no compression.
    const bool is_old = palette == 14 + 12;
    const size_t side = is_old ? 2 : 4;
    width = static_cast<int32_t>(number_at(file, 18, side));
    height = static_cast<int32_t>(number_at(file, 18 + side, side));
    bits = number_at(file, 20 + 2 * side, 2);
    entry_size = is_old ? 3 : 4;
    require_intact(bits == 24 || (bits <= 32 && std::has_single_bit(static_cast<uint64_t>(bits))));
    if (bits == 16) masks = {0x7C00, 0x3E0, 0x1F};
    constexpr int64_t kBitFields = 3;
    const int64_t compression = is_old ? 0 : number_at(file, 30, 4);
    if (compression != 0 && compression != kBitFields) {
      fail(ErrorCode::kNotImplemented, "BMP images with compression {} are not supported",
           compression);
    }
    for (size_t i = 0; i < 3 && compression == kBitFields; ++i) {
      masks[i] = static_cast<uint32_t>(number_at(file, 54 + 4 * i, 4));
      require_intact(masks[i] != 0);
    }
  }

  /// Returns the colour in a column of the row that starts at `row`, to be cut up with `masks`.
  int64_t colour(FileBytes file, int64_t row, int64_t column) const {
    if (bits > 8) return number_at(file, row + column * bits / 8, bits / 8);
    const int64_t byte = number_at(file, row + column * bits / 8, 1);
    const int64_t index = byte >> (8 - bits - column * bits % 8) & ((1 << bits) - 1);
    return number_at(file, palette + index * entry_size, 3);
  }

  int64_t pixels;
  int64_t palette;
  int64_t width;
  int64_t height;  ///< It is negative if the top row comes first.
  int64_t bits;
  int64_t entry_size;
  std::array<uint32_t, 3> masks = {0xFF0000, 0xFF00, 0xFF};
};

class PnmText {
 public:
  explicit PnmText(FileBytes file) : file_(file) {}

  /// Returns the next number, after any spaces and comments.
  int64_t number(int most_digits = 9) {
    for (bool in_comment = false; in_comment || !is_digit(); ++position_) {
      const int64_t c = number_at(file_, position_, 1);
      in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
      require_intact(in_comment || c <= ' ');
    }
    int64_t value = 0;
    for (int i = 0; i < most_digits && is_digit(); ++i)
      value = value * 10 + file_[position_++] - '0';
    return value;
  }

  /// Returns where binary samples start: one space ends the header.
  size_t raster() const { return position_ + 1; }

 private:
  bool is_digit() const {
    return position_ < file_.size() && file_[position_] >= '0' && file_[position_] <= '9';
  }

  FileBytes file_;
  size_t position_ = 2;
};

}  // namespace

Tensor decode_bmp(FileBytes file) {
  const BmpHeader header(file);
  const int64_t height = std::abs(header.height);
  Tensor image = blank_image(height, header.width);
  const int64_t stride = ceil_div(header.width * header.bits, 32) * 4;
  auto* y = image.data<uint8_t>();
  for (int64_t row = 0; row < height; ++row) {
    const int64_t start = header.pixels + stride * (header.height < 0 ? row : height - 1 - row);
    for (int64_t column = 0; column < header.width; ++column) {
      const int64_t colour = header.colour(file, start, column);
      for (const uint32_t mask : header.masks) {
        const int shift = std::countr_zero(mask);
        *y++ = scaled_sample((colour & mask) >> shift, mask >> shift);
      }
    }
  }
  return image;
}

/// P1, P2 and P3 are black and white, gray and colour, as text. P4 to P6 are the same in binary.
Tensor decode_pnm(FileBytes file) {
  const int64_t kind = number_at(file, 1, 1) - '1';
  const bool is_bitmap = kind % 3 == 0;
  const int64_t channels = kind % 3 == 2 ? 3 : 1;
  PnmText text(file);
  const int64_t width = text.number();
  const int64_t height = text.number();
  const int64_t most = is_bitmap ? 1 : text.number();
  require_intact(most > 0 && most <= UINT16_MAX);
  Tensor image = blank_image(height, width);

  const size_t raster = text.raster();
  const size_t size = most > UINT8_MAX ? 2 : 1;
  const auto sample = [&](int64_t i) {
    if (kind < 3) return is_bitmap ? 1 - text.number(1) : text.number();
    if (!is_bitmap) return number_at(file, raster + i * size, size, true);
    const int64_t byte =
        number_at(file, raster + i / width * ceil_div(width, 8) + i % width / 8, 1);
    return ~byte >> (7 - i % width % 8) & 1;
  };
  auto* y = image.data<uint8_t>();
  for (int64_t i = 0; i < height * width * channels; ++i) {
    y = std::fill_n(y, 3 / channels, scaled_sample(sample(i), most));
  }
  return image;
}

}  // namespace onward::cpu
