#include "ops/quantized/block_quantization.h"

#include <bit>

#include "ops/families.h"
#include "ops/linear/matmul.h"

namespace onward::ops {
namespace {

constexpr int64_t kMaxBlockSize = int64_t{1} << 24;

struct Blocks {
  explicit Blocks(const Node& node) : bits(node.integer("bits")), size(node.integer("block_size")) {
    require(bits == 2 || bits == 4 || bits == 8, "expected 'bits' to be 2, 4 or 8, got {}", bits);
    require(size >= 16 && size <= kMaxBlockSize && std::has_single_bit(static_cast<uint64_t>(size)),
            "expected 'block_size' to be a power of two from 16 on, got {}", size);
  }

  int64_t per_byte() const { return 8 / bits; }
  Attributes attributes() const { return {{"bits", bits}, {"block_size", size}}; }

  int64_t bits;
  int64_t size;
};

/// Returns the codes in some bytes, along their last axis, with the type of `like`.
Expr unpacked(Expr bytes, const Blocks& blocks, Expr like) {
  Builder& b = bytes.builder();
  std::vector<uint8_t> shifts;
  for (int shift = 0; shift < 8; shift += static_cast<int>(blocks.bits)) shifts.push_back(shift);
  return b
      .op("BitShift", {bytes.unsqueeze({-1}), b.constant(Tensor::of(shifts))},
          {{"direction", "RIGHT"}})
      .with("BitwiseAnd", bytes.like((1 << blocks.bits) - 1))
      .reshape_to(b.concat({bytes.dims(0, -1), bytes.dim(-1) * b.integer(blocks.per_byte())}))
      .cast(like->dtype());
}

/// Returns a zero point for each scale, and of its type. Those given in bytes are packed as the
/// codes are.
Value* zero_points(Value* given, const Blocks& blocks, Expr scales) {
  if (given == nullptr) return nullptr;
  Builder& b = scales.builder();
  if (is_float(given->dtype())) return b(given).cast(scales->dtype());
  return slice_between(unpacked(b(given), blocks, scales), -1, b.ints({0}), scales.dim(-1));
}

/// `groups` has the block of each code.
Expr dequantize_by_groups(Expr codes, Expr scales, Value* zeros, const Blocks& blocks,
                          Expr groups) {
  const Expr zero = zeros != nullptr ? gather(codes.builder()(zeros), groups, -1)
                                     : scales.like(1 << (blocks.bits - 1));
  return (codes - zero) * gather(scales, groups, -1);
}

Values decompose_dequantize_blocks(Builder& b, const Node& node) {
  const Blocks blocks(node);
  const Expr scales = b(node.input(1));
  const Expr codes = unpacked(b(node.input(0)), blocks, scales);
  return {dequantize_by_groups(codes, scales, node.input(2), blocks,
                               positions(codes.dim(-1)) / b.integer(blocks.size))};
}

void dequantize_blocks_shapes(Inference& c) {
  const Blocks blocks(c.node);
  require(c.rank(0) > 0, "expected the codes to have an axis");
  Dims shape = c.shape(0);
  shape.back() = shape.back() * blocks.per_byte();
  c.set_shape(shape);
  shape.back() = ceil_div(shape.back(), Dim(blocks.size));
  c.require_shape(1, shape, "the scales");
  if (c.has(2)) c.require_shape(2, shape, "the zero points");
}

void matmul_shapes(Inference& c) {
  const Blocks blocks(c.node);
  const int64_t k = c.node.integer("K");
  const int64_t n = c.node.integer("N");
  require(k > 0 && n > 0, "expected 'K' and 'N' to be above 0, got {} and {}", k, n);
  element_count(Shape{n, k});
  if (c.node.flag("weight_prepacked")) {
    fail(ErrorCode::kNotImplemented,
         "its weights are in a layout of onnxruntime's CUDA kernels; export the model for the CPU");
  }
  const auto require_size = [&](size_t i, int64_t size, std::string_view role) {
    if (!c.has(i) || !c.in(i).shape) return;
    require(!differ(product(c.shape(i)), size), "expected {} to have {} elements, got shape {}",
            role, size, c.shape(i));
  };
  const int64_t count = ceil_div(k, blocks.size);
  const bool has_packed_zeros = c.has(kNBitsZeros) && c.dtype(kNBitsZeros) == DType::kUInt8;
  require(!c.has(kNBitsZeros) || has_packed_zeros || is_float(c.dtype(kNBitsZeros)),
          "expected the zero points to be uint8 or floats");
  require_size(kNBitsCodes, element_count(Shape{n, count, blocks.size / blocks.per_byte()}), "B");
  require_size(kNBitsScales, n * count, "the scales");
  require_size(kNBitsZeros, n * ceil_div(count, has_packed_zeros ? blocks.per_byte() : 1),
               "the zero points");
  require_size(kNBitsBias, n, "the bias");
  if (c.in(0).shape) c.set_shape(matmul_shape(c.shape(0), {k, n}));
}

Values decompose_matmul(Builder& b, const Node& node) {
  const Expr y = b(node.input(0)).with("MatMul", dequantized_weights(b, node).transpose({1, 0}));
  Value* bias = node.input(kNBitsBias);
  return {bias != nullptr ? y + b(bias).reshape({-1}) : y};
}

/// It picks the rows first, unless that would take their blocks apart.
Values gather_quantized(Builder& b, const Node& node) {
  const Expr data = b(node.input(0));
  const int64_t rank = std::ssize(data->shape());
  const int64_t from = resolve_axis(node.integer("gather_axis"), rank);
  const int64_t along = resolve_axis(node.integer("quantize_axis"), rank);
  const auto picked = [&](Value* x) {
    return x != nullptr && from != along ? gather(b(x), node.input(1), from) : x;
  };
  const Expr codes = b(picked(data));
  const Expr scales = b(picked(node.input(2)));
  Value* zeros = picked(node.input(3));
  Expr y = codes;
  if (data->dtype() == DType::kUInt8) {
    require(along == rank - 1, "expected codes in bytes to be quantized along the last axis");
    const Blocks blocks(node);
    y = b.op(kDequantizeBlocks, {codes, scales, zero_points(zeros, blocks, scales)},
             blocks.attributes());
  } else {
    y = b.op("DequantizeLinear", {codes, scales, zeros},
             {{"axis", along > from ? along - rank : along},
              {"block_size", node.integer("block_size")}});
  }
  return {from != along ? y : gather(y, node.input(1), from)};
}

}  // namespace

Expr dequantized_weights(Builder& b, const Node& node) {
  const Blocks blocks(node);
  const auto rows = [&](size_t i) -> Value* {
    return node.input(i) != nullptr ? b(node.input(i)).reshape({node.integer("N"), -1})
                                    : node.input(i);
  };
  const Expr scales = b(rows(kNBitsScales));
  Value* zeros = zero_points(rows(kNBitsZeros), blocks, scales);
  const int64_t k = node.integer("K");
  if (Value* groups = node.input(kNBitsGroups)) {
    return dequantize_by_groups(unpacked(b(rows(kNBitsCodes)), blocks, scales).slice(1, 0, k),
                                scales, zeros, blocks, b(groups).slice(0, 0, k));
  }
  const Expr all = b.op(kDequantizeBlocks, {rows(kNBitsCodes), scales, zeros}, blocks.attributes());
  return k % blocks.size == 0 ? all : all.slice(1, 0, k);
}

Expr multiply_blocks(Expr x, Value* codes, Value* scales, int64_t depth, int bits) {
  return x.builder().op(kMatMulNBits, {x, codes, scales},
                        {{"K", depth},
                         {"N", codes->dim(0).value()},
                         {"bits", bits},
                         {"block_size", codes->dim(2).value() * 8 / bits},
                         {"accuracy_level", 4}});
}

void define_block_quantization(OpRegistry& ops) {
  ops.add({.name = kDequantizeBlocks,
           .signature = "uint8, T:float, T? -> T",
           .attributes = {"bits", "block_size"},
           .shapes = dequantize_blocks_shapes,
           .decompose = decompose_dequantize_blocks});
  ops.add(
      {.name = kMatMulNBits,
       .signature = "T:float, uint8, T, number?, int32?, T? -> T",
       .attributes =
           {"K", "N", {"bits", 4}, "block_size", {"accuracy_level", 0}, {"weight_prepacked", 0}},
       .traits = kAnyRank,
       .shapes = matmul_shapes,
       .decompose = decompose_matmul});
  add_macro(ops, "com.microsoft.GatherBlockQuantized", "Q, index, T:float, Q? -> T",
            {{"gather_axis", 0}, {"quantize_axis", 1}, {"block_size", 128}, {"bits", 4}},
            gather_quantized);
}

}  // namespace onward::ops
