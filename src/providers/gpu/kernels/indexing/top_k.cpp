// TopK, as a merge sort that keeps only the first k of each run.

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {
namespace {

/// Each launch merges this many sorted runs into one.
constexpr int64_t kRunsInMerge = 32;

/// A thread takes one entry, and finds its place by counting those in the other runs that come
/// before it. NaN sorts above every number, and of equal numbers the earlier comes first.
constexpr std::string_view kMerge = R"(
  #define VALUE(index) x((line / inner * count + (index)) * inner + line % inner)
  #define IS_BELOW(a, b) ((b) != (b) ? (a) == (a) : (a) < (b))
  #define BEATS(a, b) (IS_LARGEST ? IS_BELOW(b, a) : IS_BELOW(a, b))
  const idx line = i / kept / runs;
  const idx run = i / kept % runs;
  idx place = i % kept;
  if (run * run_length + place >= count) return;
  const idx own = ENTRY(run * run_length + place);
  const x_t value = VALUE(own);
  const idx first = run / RUNS_IN_MERGE * RUNS_IN_MERGE;
  for (idx other = first; other < MIN(first + RUNS_IN_MERGE, runs); ++other) {
    idx low = 0;
    idx high = other == run ? 0 : MIN(kept, count - other * run_length);
    while (low < high) {
      const idx middle = (low + high) / 2;
      const x_t rival = VALUE(ENTRY(other * run_length + middle));
      if (other < run ? !BEATS(value, rival) : BEATS(rival, value)) low = middle + 1;
      else high = middle;
    }
    place += low;
    if (place >= wanted) return;
  }
  FINISH
)";

Launch top_k(Setup& s, const Gpu& gpu) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  const int64_t count = s.shape()[axis];
  const int64_t wanted = s.out_shape()[axis];
  const Task common = gpu.task("top_k")
                          .reads("x", input(s))
                          .index("count", count)
                          .index("inner", product(s.shape(), axis + 1))
                          .index("wanted", wanted)
                          .define("RUNS_IN_MERGE", kRunsInMerge)
                          .define("IS_LARGEST", s.node.flag("largest") ? 1 : 0);
  // These hold the indices of each run's entries, where the run starts. They take turns.
  std::array<Array, 2> orders;
  std::vector<Launch> launches;
  for (int64_t length = 1; launches.empty() || length < count; length *= kRunsInMerge) {
    const int64_t runs = ceil_div(count, length);
    const int64_t kept = std::min(length, wanted);
    Task task = common;
    if (length > 1) task.reads("earlier", orders[0]);
    task.define("ENTRY(at)", length > 1 ? "(idx)earlier(line * count + (at))" : "(at)");
    if (runs > kRunsInMerge) {
      if (orders[1].size == 0)
        orders[1] = scratch(s, count > INT32_MAX ? DType::kInt64 : DType::kInt32, s.size());
      task.writes("order", orders[1])
          .define("FINISH", "set_order(line * count + first * run_length + place, own);");
      std::swap(orders[0], orders[1]);
    } else {
      task.writes("y", output(s))
          .writes("indices",
                  s.output_count() > 1 ? output(s, 1) : scratch(s, DType::kInt64, s.out_size()))
          .define("FINISH", R"(
            const idx to = (line / inner * wanted + place) * inner + line % inner;
            set_y(to, value);
            set_indices(to, own);
          )");
    }
    launches.emplace_back(task.index("run_length", length)
                              .index("runs", runs)
                              .index("kept", kept)
                              .for_each(s.size() / count * runs * kept, kMerge));
  }
  return in_order(std::move(launches));
}

}  // namespace

void add_top_k(KernelTable& table) { table.add("TopK", KernelTable::Work::kComputes, top_k); }

}  // namespace onward::gpu
