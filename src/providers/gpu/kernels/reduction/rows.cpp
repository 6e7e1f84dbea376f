#include "providers/gpu/kernels/reduction/rows.h"

#include "providers/gpu/device/warps.h"

namespace onward::gpu {
namespace {

/// This is enough for the largest GPUs. It is the same for all devices, so that their sums are too.
constexpr int64_t kWantedThreads = 1 << 16;
constexpr int64_t kLeastTermsForLane = 32;

constexpr std::string_view kLanes = R"(
#define ROWS_IN_GROUP (GROUP / LANES)
#define LANE_STEP (IS_DENSE ? 1 : ROWS_IN_GROUP)
#define EACH(j) for (idx j = lane; is_live && j < row_length; j += LANES)
#if LANES == 1
#define SHARE(x, COMBINE)
#elif defined(WARP) && IS_DENSE && LANES == WARP
#define SHARE(x, COMBINE) ACROSS_WARP(x, COMBINE) x = SHUFFLE(x, 0)
#elif defined(WARP) && IS_DENSE && LANES > WARP
#define SHARE(x, COMBINE)                                                      \
  ACROSS_WARP(x, COMBINE)                                                      \
  BARRIER;                                                                     \
  if (WARP_LANE == 0) shares[THREAD / WARP] = x;                               \
  BARRIER;                                                                     \
  x = shares[(THREAD - lane) / WARP];                                          \
  UNROLL for (int warp_ = 1; warp_ < LANES / WARP; ++warp_) x = COMBINE(x, shares[(THREAD - lane) / WARP + warp_])
#else
#define SHARE(x, COMBINE)                                                      \
  BARRIER;                                                                     \
  shares[THREAD] = x;                                                          \
  for (int gap = LANES / 2; gap > 0; gap /= 2) {                               \
    BARRIER;                                                                   \
    if (lane < gap) shares[THREAD] = COMBINE(shares[THREAD], shares[THREAD + gap * LANE_STEP]); \
  }                                                                            \
  BARRIER;                                                                     \
  x = shares[THREAD - lane * LANE_STEP]
#endif
)";

constexpr std::string_view kRowAndLane = R"(
#if LANES > 1
LOCAL sum_t shares[GROUP];
#endif
const int lane = IS_DENSE ? THREAD % LANES : THREAD / ROWS_IN_GROUP;
const idx row = GROUP_INDEX * ROWS_IN_GROUP + (IS_DENSE ? THREAD / LANES : THREAD % ROWS_IN_GROUP);
const int is_live = row < row_count;
const int is_leader = is_live && lane == 0;
)";

std::string identity_of(std::string_view combine, DType dtype) {
  if (combine == "LARGER" || combine == "MAX") return lowest(dtype);
  if (combine == "SMALLER" || combine == "MIN") return highest(dtype);
  return combine == "TIMES" ? "1" : "0";
}

}  // namespace

int64_t Rows::lanes() const {
  if (given_lanes > 0) return given_lanes;
  if (length <= 16) return 1;
  return !is_dense ? 8 : length <= 1024 ? 32 : kGroupSize;
}

Command for_rows(Task task, const Rows& rows, DType sum_type, std::string_view body) {
  const int64_t lanes = rows.lanes();
  // Shuffles move 4 or 8 bytes.
  if (task.has_warps() && lanes >= kWarp && size_of(widened(sum_type)) >= 4)
    task.include(warp_helpers());
  return task.define("LANES", lanes)
      .define("IS_DENSE", rows.is_dense || lanes == 1 ? 1 : 0)
      .define("sum_t", compute_type(sum_type))
      .include(kLanes)
      .index("row_count", rows.count)
      .index("row_length", rows.length)
      .in_groups(ceil_div(rows.count, kGroupSize / lanes), text("{}{}", kRowAndLane, body));
}

Launch reduce_rows(Setup& s, Task task, const Rows& rows, DType sum_type,
                   std::string_view combine) {
  task.define("COMBINE", combine).define("IDENTITY", identity_of(combine, sum_type));
  const int64_t parts = std::min(kWantedThreads / std::max<int64_t>(rows.count * rows.lanes(), 1),
                                 rows.length / (rows.lanes() * kLeastTermsForLane));
  constexpr std::string_view kBody = R"(
    sum_t total = IDENTITY;
    if (is_live) {
      FOLD
    }
    SHARE(total, COMBINE);
    if (is_leader) {
      FINISH
    }
  )";
  if (parts < 2) {
    task.define("FOLD", R"(PREPARE(row)
      EACH(j) {
        sum_t term;
        { TERM(row, j, term) }
        total = COMBINE(total, term);
      })");
    return for_rows(task.define("FINISH", "STORE(row, total)"), rows, sum_type, kBody);
  }
  task.writes("partials", scratch(s, widened(sum_type), parts * rows.count))
      .index("whole_count", rows.count)
      .index("whole_length", rows.length);
  Task first = task;
  first.define("FINISH", "set_partials(row, total);").define("FOLD", R"(
    const idx whole = row % whole_count;
    const idx start = row / whole_count * row_length;
    PREPARE(whole)
    EACH(step_in_part) {
      const idx j = start + step_in_part;
      if (j >= whole_length) break;
      sum_t term;
      { TERM(whole, j, term) }
      total = COMBINE(total, term);
    })");
  task.define("FINISH", "STORE(row, total)").define("FOLD", R"(EACH(j) {
      const sum_t term = partials(j * whole_count + row);
      total = COMBINE(total, term);
    })");
  return in_order(
      {for_rows(first, {parts * rows.count, ceil_div(rows.length, parts), rows.is_dense}, sum_type,
                kBody),
       for_rows(task, {rows.count, parts, rows.count == 1}, sum_type, kBody)});
}

}  // namespace onward::gpu
