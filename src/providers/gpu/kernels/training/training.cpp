// A training step's checks, and its update of the weights.

#include "ops/training/training.h"

#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/elementwise/chain_kernel.h"
#include "providers/gpu/kernels/reduction/rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

Launch requirement(Setup& s, const Gpu& gpu) {
  return gpu.task("require")
      .reads("holds", input(s))
      .reads("number", input(s, 1))
      .writes("y", output(s))
      .may_fail(s.node, s.node.string("message"))
      .for_each(1, R"(
        if (!holds(0)) FAIL(number(0));
        set_y(0, 1);
      )");
}

Launch adam_update(Setup& s, const Gpu& gpu) {
  std::vector<Shaped> operands;
  for (size_t i = 0; i < s.input_count(); ++i)
    operands.push_back({input(s, i), i < 4 ? s.shape() : Shape()});
  std::vector<Array> results;
  for (const size_t old : {0, 2, 3}) {
    s.allow_in_place(old, results.size());
    results.push_back(output(s, results.size()));
  }
  return evaluate_chain(gpu, s.node, {adam_statements()}, operands, results, s.shape());
}

/// Launches `body` for all the members, as many at once as a kernel's arguments hold. Each group
/// takes `group_elements` of its member. `first_group` counts the groups of earlier launches.
std::vector<Launch> for_members(const Gpu& gpu, const Task& task,
                                std::vector<Roster::Member> members, const Strings& names,
                                int64_t group_elements, std::string_view body) {
  const size_t capacity = Roster::capacity(gpu.device, names.size());
  std::vector<Launch> launches;
  for (size_t next = 0, earlier = 0; next < members.size();) {
    Roster roster;
    int64_t groups = 0;
    for (; next < members.size() && roster.members.size() < capacity; ++next) {
      members[next].first_group = groups;
      groups += ceil_div(members[next].size, group_elements);
      roster.members.push_back(std::move(members[next]));
    }
    launches.emplace_back(Task(task)
                              .include(warp_helpers())
                              .index("first_group", static_cast<int64_t>(earlier))
                              .takes(std::move(roster), names)
                              .in_groups(groups, body));
    earlier += groups;
  }
  return launches;
}

Launch each_tensor(Setup& s, const Gpu& gpu) {
  const int64_t width = wide_count(DType::kFloat32);
  const Ints& whole = s.node.ints("whole");
  const size_t count = s.input_count() / whole.size();
  const size_t results = s.output_count() / count;
  std::vector<Roster::Member> members(count);
  for (size_t t = 0; t < count; ++t) {
    members[t].size = s.out_size(t * results);
    for (size_t k = 0; k < whole.size(); ++k) {
      members[t].arrays.push_back(input(s, t * whole.size() + k));
      for (size_t r = 0; r < results && whole[k] != 0; ++r)
        s.allow_in_place(t * whole.size() + k, t * results + r);
    }
    for (size_t r = 0; r < results; ++r) members[t].arrays.push_back(output(s, t * results + r));
  }
  Strings names;
  std::vector<ChainAccess> accesses;
  for (const int64_t is_whole : whole) {
    names.push_back(text("x{}", names.size()));
    accesses.push_back({is_whole != 0 ? "i" : "0", is_whole != 0});
  }
  for (size_t r = 0; r < results; ++r) names.push_back(text("y{}", r));
  return in_order(for_members(
      gpu, gpu.task("each_tensor").include(fused_chain_helpers()), std::move(members), names,
      width * kGroupSize,
      text("const idx i = (own_group * GROUP + THREAD) * {};\nif (i >= size) return;\n{}", width,
           wide_chain_body(s.node.string("statements"), accesses, results, width, true))));
}

/// Each warp sums its share of a group's elements, and a second kernel joins each tensor's sums.
Launch sums_of_squares(Setup& s, const Gpu& gpu) {
  constexpr int64_t kTrips = 16;
  const int64_t group_elements = kTrips * wide_count(DType::kFloat32) * kGroupSize;
  std::vector<Roster::Member> members;
  Ints bounds = {0};
  for (size_t t = 0; t < s.input_count(); ++t) {
    members.push_back({{input(s, t)}, s.size(t), 0});
    bounds.push_back(bounds.back() + ceil_div(s.size(t), group_elements) * (kGroupSize / kWarp));
  }
  const Array parts = scratch(s, DType::kFloat32, bounds.back());
  std::vector<Launch> launches =
      for_members(gpu, gpu.task("square_tensors").writes("parts", parts).define("TRIPS", kTrips),
                  std::move(members), {"x"}, group_elements, R"(
        float sum = 0;
        _Pragma("unroll 4") for (int trip = 0; trip < TRIPS; ++trip) {
          const idx i = ((own_group * TRIPS + trip) * GROUP + THREAD) * 4;
          float numbers[4];
          if (i + 4 <= size) LOAD_WIDE(x, i, numbers)
          else UNROLL for (int p = 0; p < 4; ++p) numbers[p] = i + p < size ? x(i + p) : 0;
          UNROLL for (int p = 0; p < 4; ++p) sum = fma(numbers[p], numbers[p], sum);
        }
        ACROSS_WARP(sum, PLUS)
        if (WARP_LANE == 0) set_parts(((first_group + GROUP_INDEX) * GROUP + THREAD) / WARP, sum);
      )");
  launches.emplace_back(for_rows(gpu.task("join_squares")
                                     .reads("parts", parts)
                                     .reads("bounds", table(gpu.device, Tensor::of(bounds)))
                                     .writes("y", output(s)),
                                 {s.out_size(), 0, true, kGroupSize}, DType::kFloat32, R"(
    float sum = 0;
    for (i64 j = bounds(row) + lane; j < bounds(row + 1); j += LANES) sum += parts(j);
    SHARE(sum, PLUS);
    if (is_leader) set_y(row, sum);
  )"));
  return in_order(std::move(launches));
}

}  // namespace

void add_training(KernelTable& table) {
  using enum KernelTable::Work;
  table.add(ops::kAdamUpdate, kComputes, adam_update,
            [](const Node& node) { return node.outputs().size() == 3; });
  table.add(kEachTensor, kComputes, each_tensor);
  table.add(kSumsOfSquares, kComputes, sums_of_squares);
  table.add(ops::kRequire, kComputes, requirement);
}

}  // namespace onward::gpu
