// Weights of a few bits each. They stay as the file has them.

#include "ops/quantized/block_quantization.h"

#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/elementwise/chain_kernel.h"
#include "providers/gpu/kernels/linear/tiles.h"
#include "providers/gpu/kernels/linear/weight_rows.h"
#include "providers/gpu/kernels/quantized/tensor_codes.h"
#include "providers/gpu/kernels/reduction/rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// With up to this many rows, each row reads the codes itself. More rows repay dequantizing them
/// for a library.
constexpr int64_t kMaxRowsFromCodes = 8;
/// The same holds for the kernel of CUDA's tier, in which rows share that work.
constexpr int64_t kMaxWideRowsFromCodes = 16;

/// The codes are input `codes`, in rows of `pitch` bytes, and the scales follow.
Command dequantize_blocks(const Setup& s, const Gpu& gpu, size_t codes, int64_t pitch,
                          int64_t width, const Array& target) {
  const int64_t bits = s.node.integer("bits");
  const int64_t block = s.node.integer("block_size");
  const bool is_wide =
      gpu.abilities.has_warps && width % 8 == 0 && block % 8 == 0 && pitch % bits == 0;
  Task task = blocked(gpu.task(is_wide ? "wide_dequantize_blocks" : "dequantize_blocks"), s,
                      codes + 1, ceil_div(width, block))
                  .reads("codes", input(s, codes))
                  .writes("y", target)
                  .index("pitch", pitch)
                  .index("width", width);
  if (is_wide) {
    return task.include(warp_helpers()).for_each(target.size / 8, R"(
      const idx row = i / (width / 8);
      const idx column = i % (width / 8) * 8;
      const auto bytes = load_pack<BITS>(codes_data + row * pitch + column / 8 * BITS);
      const y_t zero = ZERO(row, column / BLOCK);
      const y_t scale = scales(row * blocks + column / BLOCK);
      y_t numbers[8];
      UNROLL for (int p = 0; p < 8; ++p) numbers[p] = (CODE(bytes.at[p * BITS / 8], p % (8 / BITS)) - zero) * scale;
      STORE_WIDE(y, 8 * i, numbers)
    )");
  }
  return task.for_each(target.size, R"(
        const idx row = i / width;
        const idx column = i % width;
        const int code = CODE(codes(row * pitch + column / (8 / BITS)), column % (8 / BITS));
        set_y(i, (code - ZERO(row, column / BLOCK)) * scales(row * blocks + column / BLOCK));
      )");
}

Launch dequantize_blocks(Setup& s, const Gpu& gpu) {
  return dequantize_blocks(s, gpu, 0, s.shape().back(), s.out_shape().back(), output(s));
}

/// A lane takes 32 bits of codes at a time. Neighbouring results share a column of the weights.
Launch multiply_codes(Setup& s, const Gpu& gpu, const FewRows& p) {
  const int64_t words = s.size(p.weights) / p.n / 4;
  Task task = blocked(gpu.task("multiply_codes"), s, p.weights + 1,
                      ceil_div(p.k, s.node.integer("block_size")));
  if (p.bias) task.reads("bias", input(s, *p.bias));
  task.reads("x", input(s))
      .reads("codes", input(s, p.weights).as(DType::kUInt32))
      .writes("y", p.y)
      .index("m", p.m)
      .index("n", p.n)
      .index("k", p.k)
      .index("words", words)
      .define("BIAS(column)", p.bias ? "bias(column)" : "0")
      .define("PREPARE(row)", "const idx column = row / m, origin = row % m * k;")
      .define("TERM(row, j, term)", R"(
        const idx depth = j * (32 / BITS);
        const u32 word = codes(column * words + j);
        const sum_t zero = ZERO(column, depth / BLOCK);
        term = 0;
        for (int p = 0; p < 32 / BITS; ++p) {
          if (depth + p < k) term = fma(x(origin + depth + p), CODE(word, p) - zero, term);
        }
        term *= scales(column * blocks + depth / BLOCK);
      )")
      .define("STORE(row, sum)", "set_y(row % m * n + row / m, sum + BIAS(row / m));");
  return reduce_rows(s, task, {p.m * p.n, words}, s.dtype(), "PLUS");
}

/// Multiplies the node's input with the codes that are input `codes`.
Launch multiply_blocks(Setup& s, const Gpu& gpu, size_t codes, const Array& y,
                       std::optional<size_t> bias = {}) {
  const int64_t n = s.node.integer("N");
  const int64_t k = s.node.integer("K");
  const int64_t m = s.size() / k;
  const FewRows problem = {m, n, k, codes, y, bias};
  if (m <= kMaxWideRowsFromCodes) {
    if (auto wide = multiply_few_rows(s, gpu, problem)) return *std::move(wide);
  }
  if (m <= kMaxRowsFromCodes) return multiply_codes(s, gpu, problem);
  const Array weights = scratch(s, s.dtype(), n * k);
  std::vector<Launch> launches = {
      dequantize_blocks(s, gpu, codes, s.size(codes) / n, k, weights),
      multiply(s, gpu, {s.dtype(), 1, m, n, k, {}, {true}, gpu.rounding}, input(s), weights, y)};
  if (bias) {
    launches.emplace_back(gpu.task("add_bias")
                              .reads("bias", input(s, *bias))
                              .writes("y", y)
                              .index("n", n)
                              .for_each(y.size, "set_y(i, y(i) + bias(i % n));"));
  }
  return in_order(std::move(launches));
}

/// Every 'accuracy_level' is met, since the input is never quantized.
Launch matmul_nbits(Setup& s, const Gpu& gpu) {
  if (auto direct = multiply_codes_on_tensor_cores(s, gpu)) return *std::move(direct);
  return multiply_blocks(
      s, gpu, ops::kNBitsCodes, output(s),
      s.has(ops::kNBitsBias) ? std::optional<size_t>(ops::kNBitsBias) : std::nullopt);
}

Launch gated_product(Setup& s, const Gpu& gpu) {
  if (auto direct = multiply_codes_on_tensor_cores(s, gpu)) return *std::move(direct);
  const Array other = scratch(s, s.dtype(), s.out_size());
  const Shape shape = s.out_shape();
  return in_order({multiply_blocks(s, gpu, ops::kNBitsCodes, output(s)),
                   multiply_blocks(s, gpu, kOtherCodes, other),
                   evaluate_chain(gpu, s.node, {s.node.string("statements")},
                                  {{output(s), shape}, {other, shape}}, {output(s)}, shape)});
}

}  // namespace

void add_block_quantization(KernelTable& table) {
  using enum KernelTable::Work;
  table.add(ops::kDequantizeBlocks, kComputes, dequantize_blocks);
  table.add(kGatedProduct, kComputes, gated_product);
  table.add(ops::kMatMulNBits, kComputes, matmul_nbits,
            [](const Node& node) { return node.input(ops::kNBitsGroups) == nullptr; });
}

}  // namespace onward::gpu
