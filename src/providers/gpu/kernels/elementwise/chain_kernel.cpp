#include "providers/gpu/kernels/elementwise/chain_kernel.h"

#include "providers/common/strided_walk.h"
#include "providers/gpu/device/warps.h"

namespace onward::gpu {
namespace {

/// A wide kernel repeats its statements for each element. Longer ones than this are bound by their
/// arithmetic, and would only take longer to compile.
constexpr size_t kMostWideCharacters = 3000;
constexpr int64_t kLeastWideElements = 64;

std::string result_name(size_t i) { return i == 0 ? "result" : text("result{}", i); }

/// Returns how many neighbours a thread takes, so that it moves its narrowest floats in wide loads.
int64_t chain_width(const std::vector<Shaped>& operands, const std::vector<Array>& results) {
  const auto is_narrow = [](const Array& x) {
    return size_of(x.dtype) <= 2 && x.dtype != DType::kBool;
  };
  const bool has_narrow = std::ranges::any_of(operands, is_narrow, &Shaped::array) ||
                          std::ranges::any_of(results, is_narrow);
  return wide_count(has_narrow ? DType::kFloat16 : DType::kFloat32);
}

std::string scalar_chain_body(std::string_view statements, const std::vector<ChainAccess>& operands,
                              size_t results) {
  std::string body;
  for (size_t k = 0; k < operands.size(); ++k)
    body += text("const x{0}_t v{0} = x{0}({1});\n", k, operands[k].offset);
  for (size_t k = 0; k < results; ++k) body += text("y{}_t {};\n", k, result_name(k));
  body += statements;
  for (size_t k = 0; k < results; ++k) body += text("set_y{}(i, {});\n", k, result_name(k));
  return body;
}

}  // namespace

std::string wide_chain_body(std::string_view statements, const std::vector<ChainAccess>& operands,
                            size_t results, int64_t width, bool has_tail) {
  const std::string each = text("UNROLL for (int p = 0; p < {}; ++p)", width);
  std::string declarations;
  std::string loads;
  std::string tail_loads;
  std::string element;
  for (size_t k = 0; k < operands.size(); ++k) {
    const auto& [offset, is_whole] = operands[k];
    if (!is_whole) {
      declarations += text("const x{0}_t v{0} = x{0}({1});\n", k, offset);
      continue;
    }
    declarations += text("x{0}_t in{0}[{1}];\n", k, width);
    loads += text("LOAD_WIDE(x{0}, {1}, in{0})\n", k, offset);
    tail_loads += text("in{0}[p] = x{0}(MIN(i + p, size - 1));\n", k);
    element += text("const x{0}_t v{0} = in{0}[p];\n", k);
  }
  std::string stores;
  std::string tail_stores;
  for (size_t k = 0; k < results; ++k) {
    declarations += text("y{0}_t out{0}[{1}];\n", k, width);
    element += text("y{0}_t& {1} = out{0}[p];\n", k, result_name(k));
    stores += text("STORE_WIDE(y{0}, i, out{0})\n", k);
    tail_stores += text("if (i + p < size) set_y{0}(i + p, out{0}[p]);\n", k);
  }
  const auto move = [&](const std::string& wide, const std::string& tail) {
    return has_tail ? text("if (i + {} <= size) {{\n{}}} else {{\n{} {{\n{}}}\n}}\n", width, wide,
                           each, tail)
                    : wide;
  };
  return text("{}{}{} {{\n{}{}}}\n{}", declarations, move(loads, tail_loads), each, element,
              statements, move(stores, tail_stores));
}

Command evaluate_chain(const Gpu& gpu, const Node& node, const FusedChain& chain,
                       const std::vector<Shaped>& operands, const std::vector<Array>& results,
                       const Shape& shape) {
  std::vector<Ints> strides;
  strides.reserve(operands.size());
  for (const Shaped& each : operands)
    strides.push_back(broadcast_strides(each.shape, std::ssize(shape)));
  const StridedWalk walk(shape, strides);
  const int64_t size = product(shape);
  const int64_t width = chain_width(operands, results);
  const bool is_wide = gpu.abilities.has_warps && size >= kLeastWideElements && !chain.may_fail &&
                       chain.statements.size() <= kMostWideCharacters &&
                       (walk.sizes.size() == 1 || walk.sizes.back() % width == 0);

  Task task = gpu.task(is_wide ? "wide_chain" : "fused_chain").include(fused_chain_helpers());
  if (walk.sizes.size() > 1) task.indices("sizes", walk.sizes);
  if (chain.may_fail) task.may_fail(node, "an integer is divided by zero");
  std::vector<ChainAccess> accesses;
  for (size_t k = 0; k < operands.size(); ++k) {
    const int64_t own = product(operands[k].shape);
    accesses.push_back({own == size ? "i" : "0", own > 1 && walk.strides[k].back() != 0});
    if (own != size && own != 1) {
      task.indices(text("strides{}", k), walk.strides[k]);
      accesses[k].offset = text("OFFSET(i, sizes, strides{})", k);
    }
    task.reads(text("x{}", k), operands[k].array);
  }
  for (size_t k = 0; k < results.size(); ++k) task.writes(text("y{}", k), results[k]);
  if (!is_wide)
    return task.for_each(size, scalar_chain_body(chain.statements, accesses, results.size()));
  return task.include(warp_helpers())
      .index("size", size)
      .in_groups(
          ceil_div(size, width * kGroupSize),
          text("const idx i = (GROUP_INDEX * GROUP + THREAD) * {};\nif (i >= size) return;\n{}",
               width,
               wide_chain_body(chain.statements, accesses, results.size(), width,
                               size % width != 0)));
}

}  // namespace onward::gpu
