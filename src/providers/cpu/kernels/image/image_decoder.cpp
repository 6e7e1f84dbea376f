// ImageDecoder: telling the formats apart, and arranging the channels.

#include "providers/cpu/compute/image/image_codecs.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

using namespace std::string_view_literals;

Tensor decode(FileBytes file) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  const auto starts = [&](auto... magic) { return (bytes.starts_with(magic) || ...); };
  if (starts("\xFF\xD8\xFF")) return decode_jpeg(file);
  if (starts("\x89PNG\r\n\x1A\n")) return decode_png(file);
  if (starts("BM")) return decode_bmp(file);
  if (starts("P1", "P2", "P3", "P4", "P5", "P6")) return decode_pnm(file);
  if (starts("II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv)) return decode_tiff(file);
  if (starts("\0\0\0\x0CjP  "sv, "\xFF\x4F\xFF\x51")) return decode_jpeg2000(file);
  require_intact(bytes.size() >= 12 && starts("RIFF") && bytes.substr(8, 4) == "WEBP");
  return decode_webp(file);
}

/// ONNX asks for an empty image if the bytes cannot be decoded.
Tensor decode_or_empty(FileBytes file) {
  try {
    return decode(file);
  } catch (const DamagedImage&) {
    return {DType::kUInt8, {0, 0, 3}};
  }
}

/// Uses the weights of ITU-R BT.601, in 16 bits of fixed point.
Tensor to_gray(const Tensor& image) {
  Tensor gray(DType::kUInt8, {image.shape()[0], image.shape()[1], 1});
  const auto* x = image.data<uint8_t>();
  for (uint8_t& y : gray.span<uint8_t>()) {
    y = static_cast<uint8_t>((19595 * x[0] + 38470 * x[1] + 7471 * x[2] + (1 << 15)) >> 16);
    x += 3;
  }
  return gray;
}

std::vector<Datum> decode_image(const DynamicCall& call) {
  const Tensor& file = call.tensor(0);
  require(file.rank() == 1, "expected a vector of bytes, got shape {}", file.shape());
  const int format = call.node.choice("pixel_format", {"RGB", "BGR", "Grayscale"});
  const Tensor image = decode_or_empty(file.span<const uint8_t>());
  auto* pixels = image.data<uint8_t>();
  for (int64_t i = 0; format == 1 && i < image.size(); i += 3) std::swap(pixels[i], pixels[i + 2]);
  return {format == 2 ? to_gray(image) : image};
}

}  // namespace

void add_image_decoder(KernelTable& table) { table.add("ImageDecoder", any_type, decode_image); }

}  // namespace onward::cpu
