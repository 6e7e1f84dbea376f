// Products in which each row has its own choice of experts.

#include "ops/linear/projection.h"
#include "providers/gpu/kernels/linear/tiles.h"
#include "providers/gpu/kernels/linear/weight_rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

constexpr size_t kExpertWeights = 2;
/// With up to this many rows for each expert, on average, each row reads its expert's weights.
constexpr int64_t kMostRowsApart = 8;

/// The rows are listed by expert, and each expert's are then one matrix. A token chooses an expert
/// once at most, and only the device knows how many do, so the tiles past those leave at once.
Launch multiply_by_expert(Setup& s, const Gpu& gpu, const FewRows& p, int64_t experts) {
  const int64_t tokens = s.shape()[0];
  const Array members = scratch(s, DType::kInt32, experts * tokens);
  const Array counts = scratch(s, DType::kInt32, experts);
  const Command list = gpu.task("list_by_expert")
                           .reads("choices", input(s, ops::kProjectChoices))
                           .writes("members", members)
                           .writes("counts", counts)
                           .index("tokens", tokens)
                           .index("rows", p.m)
                           .for_each(experts, R"(
                             idx count = 0;
                             for (idx row = 0; row < rows && count < tokens; ++row) {
                               if (choices(row) == i) set_members(i * tokens + count++, row);
                             }
                             set_counts(i, count);
                           )");
  Task task = gpu.task("experts");
  if (s.node.flag("bits")) {
    task = blocked(task, s, kExpertWeights + 1, s.shape(kExpertWeights + 1)[1])
               .index("pitch", s.shape(kExpertWeights)[1])
               .define("WEIGHT(line, d)", R"((
                 (CODE(weights((line) * pitch + (d) / (8 / BITS)), (d) % (8 / BITS)) - ZERO(line, (d) / BLOCK)) *
                 scales((line) * blocks + (d) / BLOCK)))");
  } else {
    task.define("WEIGHT(line, d)", "weights((line) * k + (d))");
  }
  task.reads("x", input(s))
      .reads("weights", input(s, kExpertWeights))
      .reads("members", members)
      .reads("counts", counts)
      .writes("y", output(s))
      .index("sharing", p.m / (s.size() / p.k))
      .define("PREPARE(batch)", "const idx count = counts(batch); if (first_row >= count) return;")
      .define("LOAD_A(row, depth, value)",
              "if (row < count) value = x(members(batch * m + row) / sharing * k + depth);")
      .define("LOAD_B(depth, column, value)", "value = WEIGHT(batch * n + column, depth);")
      .define("STORE(row, column, sum)",
              "if (row < count) set_y(members(batch * m + row) * n + column, sum);");
  return in_order(
      {list, multiply_tiles(task, {experts, tokens, p.n, p.k, true, true, DType::kFloat32})});
}

Launch experts(Setup& s, const Gpu& gpu) {
  const Ints& weights = s.node.ints("weight_shape");
  const FewRows problem = {
      s.size(ops::kProjectChoices), weights[1], weights[0], kExpertWeights, output(s), std::nullopt,
      ops::kProjectChoices};
  const int64_t count = s.shape(kExpertWeights)[0] / problem.n;
  if (problem.m <= kMostRowsApart * count) {
    if (auto wide = multiply_few_rows(s, gpu, problem)) return *std::move(wide);
  }
  return multiply_by_expert(s, gpu, problem, count);
}

}  // namespace

void add_experts(KernelTable& table) {
  using enum KernelTable::Work;
  table.add_lowered(ops::kProject, kMoves,
                    [](const Node& node) { return node.input(ops::kProjectChoices) != nullptr; });
  table.add(kExperts, kComputes, experts);
}

}  // namespace onward::gpu
