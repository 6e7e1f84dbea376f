// Decoding image files.
#pragma once

#include <span>

#include "base/error.h"
#include "base/memory/tensor.h"

namespace onward::cpu {

using FileBytes = std::span<const uint8_t>;

/// A decoder throws this for a file that is damaged, which to ImageDecoder is no error.
struct DamagedImage {};

inline void require_intact(bool condition) {
  if (!condition) throw DamagedImage();
}

/// Allocates room for RGB pixels. A few bytes can claim any size, so there is a limit.
inline Tensor blank_image(int64_t height, int64_t width) {
  constexpr int64_t kMaxPixels = int64_t{1} << 28;
  require_intact(height > 0 && width > 0);
  require(height <= kMaxPixels / width, "expected an image of at most {} pixels, got {} by {}",
          kMaxPixels, width, height);
  return {DType::kUInt8, {height, width, 3}};
}

/// Returns the unsigned number in `size` bytes at `offset`.
inline int64_t number_at(FileBytes file, size_t offset, size_t size, bool big_endian = false) {
  require_intact(offset <= file.size() && size <= file.size() - offset);
  int64_t number = 0;
  for (size_t i = 0; i < size; ++i) {
    number = number << 8 | file[offset + (big_endian ? i : size - 1 - i)];
  }
  return number;
}

/// Returns a sample from 0 to `most`, as a byte.
inline uint8_t scaled_sample(int64_t sample, int64_t most) {
  return static_cast<uint8_t>((std::clamp<int64_t>(sample, 0, most) * 255 + most / 2) / most);
}

// Each returns [height, width, 3] bytes of red, green and blue, and drops any alpha.

Tensor decode_bmp(FileBytes file);
Tensor decode_pnm(FileBytes file);

// These load one of the system's libraries when they are first called.

Tensor decode_jpeg(FileBytes file);
Tensor decode_jpeg2000(FileBytes file);
Tensor decode_png(FileBytes file);
Tensor decode_tiff(FileBytes file);
Tensor decode_webp(FileBytes file);

}  // namespace onward::cpu
