// DequantizePacked. Each of GGUF's formats is a function from a block to its i-th number.

#include <array>
#include <cmath>
#include <cstring>

#include "base/numbers/convert.h"
#include "ops/quantized/bit_packing.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

constexpr size_t kMaxBlockElements = 256;

/// A Block reads the fields of one block, by their offsets in bytes.
class Block {
 public:
  explicit Block(const uint8_t* bytes) : bytes_(bytes) {}

  int byte(int offset) const { return bytes_[offset]; }
  int signed_byte(int offset) const { return static_cast<int8_t>(bytes_[offset]); }
  float half(int offset) const {
    return static_cast<float>(
        decode_small_float(DType::kFloat16, byte(offset) | byte(offset + 1) << 8));
  }
  float single(int offset) const {
    float number = 0;
    std::memcpy(&number, bytes_ + offset, sizeof number);
    return number;
  }

  /// Returns item `i` of an array of `bits`-bit items. Each `width` bytes of it hold `width`
  /// neighbouring items in their lowest bits, the next `width` items just above those, and so on.
  int item(int offset, int bits, int width, int i) const {
    const int layers = 8 / bits;
    const int layer = i / width;
    return byte(offset + layer / layers * width + i % width) >> (layer % layers * bits) &
           ((1 << bits) - 1);
  }

 private:
  const uint8_t* bytes_;
};

float times(float scale, int code) { return scale * static_cast<float>(code); }

int five_bits(Block b, int offset, int i) {
  return b.item(offset + 4, 4, 16, i) | b.item(offset, 1, 1, i) << 4;
}

float q2_k(Block b, int i) {
  const int factors = b.byte(i / 16);
  return times(times(b.half(80), factors & 15), b.item(16, 2, 32, i)) -
         times(b.half(82), factors >> 4);
}

float q3_k(Block b, int i) {
  const int factor = (b.item(96, 4, 8, i / 16) | b.item(104, 2, 4, i / 16) << 4) - 32;
  return times(times(b.half(108), factor), (b.item(32, 2, 32, i) | b.item(0, 1, 32, i) << 2) - 4);
}

/// Q4_K and Q5_K have a 6-bit factor for the scale (0) and the minimum (1) of each 32 numbers.
float with_six_bit_factors(Block b, int i, int code) {
  const int part = i / 32;
  const auto factor = [&](int which) {
    const int shared = b.byte(4 + 4 * which + part % 4);
    return part < 4 ? shared & 63 : (b.byte(8 + part) >> (4 * which) & 15) | shared >> 6 << 4;
  };
  return times(times(b.half(0), factor(0)), code) - times(b.half(2), factor(1));
}

float q6_k(Block b, int i) {
  return times(times(b.half(208), b.signed_byte(192 + i / 16)),
               (b.item(0, 4, 64, i) | b.item(128, 2, 32, i) << 4) - 32);
}

int iq4_level(int code) {
  static constexpr std::array kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};
  return kLevels[code];
}

float iq4_xs(Block b, int i) {
  const int factor = (b.item(4, 4, 1, i / 32) | b.item(2, 2, 1, i / 32) << 4) - 32;
  return times(times(b.half(0), factor), iq4_level(b.item(8, 4, 16, i)));
}

/// Each byte is a fraction of 256, whose digits in base 3 are the codes.
float tq1_0(Block b, int i) {
  const int offset = i < 160 ? 0 : i < 240 ? 32 : 48;
  const int width = i < 160 ? 32 : i < 240 ? 16 : 4;
  const int position = i - 5 * offset;
  int fraction = b.byte(offset + position % width);
  for (int digit = 0; digit < position / width; ++digit) fraction = fraction * 3 % 256;
  return times(b.half(52), fraction * 3 / 256 - 1);
}

/// Returns twice a float4_e2m1, which makes it an integer.
int doubled_float4(int code) {
  return static_cast<int>(2 * decode_small_float(DType::kFloat4E2M1, code));
}

float mxfp4(Block b, int i) {
  return times(std::ldexp(1.0F, b.byte(0) - 128), doubled_float4(b.item(1, 4, 16, i)));
}

/// The scale is a float8_e4m3 whose sign is ignored. Its NaN stands for zero, unless signed.
float nvfp4(Block b, int i) {
  const int code = b.byte(i / 16);
  const int exponent = code >> 3 & 15;
  const int digits = code == 127 ? 0 : (code & 7) + (exponent > 0 ? 8 : 0);
  return times(std::ldexp(static_cast<float>(digits), std::max(exponent, 1) - 11),
               doubled_float4(b.item(4, 4, 8, i)));
}

using Decoder = float (*)(Block, int);

Decoder decoder_for(std::string_view format) {
  static const std::map<std::string_view, Decoder> decoders = {
      {"gguf:q1_0", [](Block b, int i) { return times(b.half(0), 2 * b.item(2, 1, 1, i) - 1); }},
      {"gguf:q2_0", [](Block b, int i) { return times(b.half(0), b.item(2, 2, 1, i) - 1); }},
      {"gguf:q4_0", [](Block b, int i) { return times(b.half(0), b.item(2, 4, 16, i) - 8); }},
      {"gguf:q4_1",
       [](Block b, int i) { return times(b.half(0), b.item(4, 4, 16, i)) + b.half(2); }},
      {"gguf:q5_0", [](Block b, int i) { return times(b.half(0), five_bits(b, 2, i) - 16); }},
      {"gguf:q5_1",
       [](Block b, int i) { return times(b.half(0), five_bits(b, 4, i)) + b.half(2); }},
      {"gguf:q8_0", [](Block b, int i) { return times(b.half(0), b.signed_byte(2 + i)); }},
      {"gguf:q8_1", [](Block b, int i) { return times(b.half(0), b.signed_byte(4 + i)); }},
      {"gguf:q2_k", q2_k},
      {"gguf:q3_k", q3_k},
      {"gguf:q4_k",
       [](Block b, int i) { return with_six_bit_factors(b, i, b.item(16, 4, 32, i)); }},
      {"gguf:q5_k",
       [](Block b, int i) {
         return with_six_bit_factors(b, i, b.item(48, 4, 32, i) | b.item(16, 1, 32, i) << 4);
       }},
      {"gguf:q6_k", q6_k},
      {"gguf:q8_k", [](Block b, int i) { return times(b.single(0), b.signed_byte(4 + i)); }},
      {"gguf:iq4_nl",
       [](Block b, int i) { return times(b.half(0), iq4_level(b.item(2, 4, 16, i))); }},
      {"gguf:iq4_xs", iq4_xs},
      {"gguf:tq1_0", tq1_0},
      {"gguf:tq2_0", [](Block b, int i) { return times(b.half(64), b.item(0, 2, 32, i) - 1); }},
      {"gguf:mxfp4", mxfp4},
      {"gguf:nvfp4", nvfp4}};
  return decoders.at(format);
}

Launch dequantize_packed(Setup& s) {
  const ops::BlockFormat format = ops::block_format(s.node);
  return [format, decode = decoder_for(format.name), blocks = s.size() / format.bytes,
          dtype = s.out_dtype()](const Call& call) {
    const auto decode_blocks = [&](int64_t block, int64_t end) {
      std::array<float, kMaxBlockElements> numbers{};
      for (; block < end; ++block) {
        const Block fields(call.in<uint8_t>(0) + block * format.bytes);
        for (int i = 0; i < format.elements; ++i) numbers[i] = decode(fields, i);
        convert(DType::kFloat32, numbers.data(), dtype,
                call.out() + block * format.elements * size_of(dtype), format.elements);
      }
    };
    call.team().for_ranges(blocks, 30 * static_cast<double>(format.elements), decode_blocks);
  };
}

}  // namespace

void add_block_formats(KernelTable& table) {
  table.add("DequantizePacked", any_type, dequantize_packed);
}

}  // namespace onward::cpu
