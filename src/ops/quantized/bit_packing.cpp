// Codes that are packed more tightly than any element type.

#include "ops/quantized/bit_packing.h"

#include <bit>

#include "ops/families.h"
#include "ops/quantized/quantization.h"

namespace onward::ops {
namespace {

/// The IQ1, IQ2 and IQ3 formats are absent: each needs a large codebook.
constexpr BlockFormat kFormats[] = {
    {"gguf:q1_0", 128, 18},    {"gguf:q2_0", 64, 18},   {"gguf:q4_0", 32, 18},
    {"gguf:q4_1", 32, 20},     {"gguf:q5_0", 32, 22},   {"gguf:q5_1", 32, 24},
    {"gguf:q8_0", 32, 34},     {"gguf:q8_1", 32, 36},   {"gguf:q2_k", 256, 84},
    {"gguf:q3_k", 256, 110},   {"gguf:q4_k", 256, 144}, {"gguf:q5_k", 256, 176},
    {"gguf:q6_k", 256, 210},   {"gguf:q8_k", 256, 292}, {"gguf:iq4_nl", 32, 18},
    {"gguf:iq4_xs", 256, 136}, {"gguf:tq1_0", 256, 54}, {"gguf:tq2_0", 256, 66},
    {"gguf:mxfp4", 32, 17},    {"gguf:nvfp4", 64, 36}};

/// Keeps the count of an axis's bits from overflowing.
constexpr int64_t kMaxCodes = int64_t{1} << 56;

void require_word(DType dtype, std::string_view role) {
  require(dtype == DType::kUInt8 || dtype == DType::kUInt32,
          "expected {} to be uint8 or uint32, got {}", role, dtype);
}

Dim word_count(const Node& node, const Dim& codes, DType word) {
  const CodeGroup group = code_group(node);
  require(!codes.is_constant() || (codes.value() >= 0 && codes.value() <= kMaxCodes),
          "expected from 0 to {} codes, got {}", kMaxCodes, codes);
  return ceil_div(ceil_div(codes, Dim(group.size)) * group.bits, Dim(info(word).bits));
}

void pack_shapes(Inference& c) {
  Dims shape = c.shape(0);
  Dim& length = shape[resolve_axis(c.node.integer("axis"), c.rank(0))];
  length = word_count(c.node, length, c.out().type.dtype);
  c.set_shape(std::move(shape));
}

void unpack_shapes(Inference& c) {
  c.require_rank(1, 0, "the count");
  const auto given = c.elements(1);
  const Dim count = given ? given->front() : Dim::unknown();
  Dims shape = c.shape(0);
  Dim& length = shape[resolve_axis(c.node.integer("axis"), c.rank(0))];
  const Dim words = word_count(c.node, count, c.dtype(0));
  require(!differ(length, words), "expected {} words for {} codes, got {}", words, count, length);
  length = count;
  c.set_shape(std::move(shape));
}

void dequantize_packed_shapes(Inference& c) {
  const BlockFormat& format = block_format(c.node);
  const Ints& shape = c.node.ints("shape");
  const int64_t count = element_count(shape);
  require(!shape.empty() && shape.back() % format.elements == 0,
          "expected 'shape' to end in a multiple of {}, got {}", format.elements, shape);
  c.require_shape(0, {Dim(count / format.elements) * format.bytes}, "the packed bytes");
  c.set_shape(to_dims(shape));
}

}  // namespace

CodeGroup code_group(const Node& node) {
  require(node.has("bits") != node.has("radix") && node.has("radix") == node.has("group_size"),
          "expected either 'bits', or 'radix' and 'group_size'");
  if (node.has("bits")) {
    const int64_t bits = node.integer("bits");
    require(bits >= 1 && bits <= 8, "expected 'bits' to be from 1 to 8, got {}", bits);
    return {uint64_t{1} << bits, 1, bits};
  }
  const int64_t radix = node.integer("radix");
  const int64_t size = node.integer("group_size");
  require(radix >= 2 && radix <= 256, "expected 'radix' to be from 2 to 256, got {}", radix);
  require(size > 0, "expected a positive 'group_size', got {}", size);
  int64_t numbers = 1;
  for (int64_t i = 0; i < size; ++i) {
    require(numbers <= INT64_MAX / radix, "a 'group_size' of {} in base {} does not fit in int64",
            size, radix);
    numbers *= radix;
  }
  return {static_cast<uint64_t>(radix), size,
          static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(numbers - 1)))};
}

const BlockFormat& block_format(const Node& node) {
  Strings names;
  for (const BlockFormat& format : kFormats) {
    if (format.name == node.string("format")) return format;
    names.emplace_back(format.name);
  }
  fail(ErrorCode::kNotImplemented, "expected 'format' to be one of {}, got '{}'", join(names),
       node.string("format"));
}

void define_bit_packing(OpRegistry& ops) {
  ops.add({.name = "Pack",
           .since = 29,
           .signature = "uint8 -> *",
           .attributes = {{"axis", -1}, "bits", "radix", "group_size", {"output_type", 2}},
           .types =
               [](Inference& c) {
                 c.out().type.dtype = c.node.dtype("output_type");
                 require_word(c.out().type.dtype, "'output_type'");
               },
           .shapes = pack_shapes});
  ops.add({.name = "Unpack",
           .since = 29,
           .signature = "int, #int64 -> uint8",
           .attributes = {{"axis", -1}, "bits", "radix", "group_size"},
           .types = [](Inference& c) { require_word(c.dtype(0), "the input"); },
           .shapes = unpack_shapes});
  ops.add({.name = "DequantizePacked",
           .since = 29,
           .signature = "uint8 -> *",
           .attributes = {"format", "shape", {"output_dtype", 1}},
           .types =
               [](Inference& c) {
                 const DType dtype = c.out().type.dtype = c.node.dtype("output_dtype");
                 require(is_float(dtype) && info(dtype).bits >= 16,
                         "expected 'output_dtype' to be a float of 16 bits or more, got {}", dtype);
               },
           .shapes = dequantize_packed_shapes});
}

}  // namespace onward::ops
