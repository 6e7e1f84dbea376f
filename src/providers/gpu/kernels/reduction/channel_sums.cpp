// Sums over all axes but one: the statistics of BatchNormalization, and the gradients of biases.

#include "providers/gpu/kernels/reduction/channel_sums.h"

#include <bit>

#include "ops/normalization/backward.h"
#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/reduction/rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// This is enough for the largest GPUs. It is the same for all devices, so that their sums are too.
constexpr int64_t kSummingGroups = 512;
constexpr int64_t kLeastRowsForThread = 4;
/// With fewer rows, one kernel is quicker than two.
constexpr int64_t kLeastRowsInParts = 32;

/// With the channels last, a group sums some neighbouring channels over a part of the rows. For
/// MOMENTS, the terms are taken about the part's first row, which is near enough to its mean that
/// the squares do not cancel. It then stores the part's mean, and its squares about that.
constexpr std::string_view kSumParts = R"(
  LOCAL float shares[SUMS][GROUP / LANES][LANES * WIDTH];
  const idx part = GROUP_INDEX / across;
  const idx own = MIN((GROUP_INDEX % across * LANES + THREAD % LANES) * WIDTH, channels - WIDTH);
  const idx begin = part * rows_in_part;
  const idx end = MIN(begin + rows_in_part, rows);
  float shifts[WIDTH] = {};
  if (MOMENTS) LOAD_WIDE(a, begin * channels + own, shifts)
  float sums[SUMS][WIDTH] = {};
  _Pragma("unroll 4") for (idx row = begin + THREAD / LANES; row < end; row += GROUP / LANES) {
    float from_a[WIDTH];
    float from_b[WIDTH];
    LOAD_WIDE(a, row * channels + own, from_a)
    LOAD_WIDE(b, row * channels + own, from_b)
    UNROLL for (int which = 0; which < SUMS; ++which)
      EACH_NUMBER sums[which][p] += TERM_OF(which, from_a[p] - shifts[p], from_b[p], row, own + p);
  }
  UNROLL for (int which = 0; which < SUMS; ++which)
    EACH_NUMBER shares[which][THREAD / LANES][THREAD % LANES * WIDTH + p] = sums[which][p];
  BARRIER;
  const idx channel = GROUP_INDEX % across * LANES * WIDTH + THREAD;
  if (THREAD >= LANES * WIDTH || channel >= channels) return;
  float totals[2] = {};
  UNROLL for (int which = 0; which < SUMS; ++which) {
    _Pragma("unroll 8") for (int j = 0; j < GROUP / LANES; ++j) totals[which] += shares[which][j][THREAD];
  }
  if (MOMENTS) {
    const float offset = totals[0] / (end - begin);
    totals[1] = LARGER(totals[1] - totals[0] * offset, 0);
    totals[0] = a(begin * channels + channel) + offset;
  }
  UNROLL for (int which = 0; which < SUMS; ++which) set_part_sums(PART(which, part, channel), totals[which]);
)";

constexpr std::string_view kJoinParts = R"(
  float first = 0;
  float second = 0;
  #define EACH_PART _Pragma("unroll 8") EACH(j)
  #if MOMENTS
  #define ROWS_IN(part) (float)MIN(rows_in_part, rows - (part) * rows_in_part)
  EACH_PART first = fma(ROWS_IN(j), part_sums(PART(0, j, row)), first);
  SHARE(first, PLUS);
  EACH_PART {
    const float offset = part_sums(PART(0, j, row)) - first / rows;
    second += fma(ROWS_IN(j) * offset, offset, part_sums(PART(1, j, row)));
  }
  #else
  EACH_PART {
    first += part_sums(PART(0, j, row));
    second += part_sums(PART(SUMS - 1, j, row));
  }
  SHARE(first, PLUS);
  #endif
  if (is_leader) set_y0(row, first / divisor);
  #if SUMS > 1
  SHARE(second, PLUS);
  if (is_leader) set_y1(row, second / divisor);
  #endif
)";

/// Returns how many channels a thread takes, or 0 if they do not suit `sum_by_parts`.
int64_t part_width(const Task& task, const Channels& channels, const Array& first,
                   const Array& second) {
  const int64_t width = std::max(wide_count(first.dtype), wide_count(second.dtype));
  const bool suits = task.has_warps() && widened(first.dtype) == DType::kFloat32 &&
                     channels.inner == 1 && channels.count % width == 0 &&
                     channels.outer >= kLeastRowsInParts;
  return suits ? width : 0;
}

/// The task reads `a` and `b`, and has `divisor`, TERM_OF and MOMENTS.
Launch sum_by_parts(Setup& s, Task task, const Channels& channels, int64_t width,
                    const std::vector<Array>& results) {
  const int64_t pieces = channels.count / width;
  const int64_t lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(pieces), kWarp);
  const int64_t across = ceil_div(pieces, lanes);
  const int64_t rows_in_part = std::max(ceil_div(channels.outer, ceil_div(kSummingGroups, across)),
                                        kLeastRowsForThread * kGroupSize / lanes);
  const int64_t parts = ceil_div(channels.outer, rows_in_part);
  task.include(warp_helpers())
      .writes("part_sums",
              scratch(s, DType::kFloat32, std::ssize(results) * parts * channels.count))
      .index("channels", channels.count)
      .index("rows", channels.outer)
      .index("rows_in_part", rows_in_part)
      .define("SUMS", std::ssize(results))
      .define("PART(which, part, channel)", "(((part) * SUMS + (which)) * channels + (channel))");
  const Command sum = Task(task)
                          .define("WIDTH", width)
                          .define("LANES", lanes)
                          .index("across", across)
                          .in_groups(parts * across, kSumParts);
  for (size_t i = 0; i < results.size(); ++i) task.writes(text("y{}", i), results[i]);
  return in_order(
      {sum, for_rows(task, {channels.count, parts, false, kWarp}, DType::kFloat32, kJoinParts)});
}

Channels channels_of(const Setup& s) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  return {product(s.shape(), 0, axis), s.shape()[axis], product(s.shape(), axis + 1)};
}

Launch channel_moments(Setup& s, const Gpu& gpu) {
  const Channels channels = channels_of(s);
  const int64_t count = channels.outer * channels.inner;
  const auto start = [&](const char* term) {
    return gpu.task("sum_channels").define("TERM_OF(which, a, b, outer, channel)", term);
  };
  Task both = start("((which) == 0 ? (a) : (a) * (a))");
  if (const int64_t width = part_width(both, channels, input(s), input(s))) {
    both.reads("a", input(s)).reads("b", input(s)).index("divisor", count).define("MOMENTS", 1);
    return sum_by_parts(s, both, channels, width, {output(s, 0), output(s, 1)});
  }
  // The variance is taken about the mean, in a second pass, so it does not cancel.
  const Task squares =
      start("((a) - mean(channel)) * ((a) - mean(channel))").reads("mean", output(s));
  return in_order({sum_channels(s, start("(a)"), channels, input(s), input(s), {output(s)}, count),
                   sum_channels(s, squares, channels, input(s), input(s), {output(s, 1)}, count)});
}

Launch channel_sums(Setup& s, const Gpu& gpu) {
  const Task task = gpu.task("sum_channels")
                        .reads("mean", input(s, 2))
                        .define("TERM_OF(which, a, b, outer, channel)",
                                "((which) == 0 ? (a) : (a) * ((b) - mean(channel)))");
  return sum_channels(s, task, channels_of(s), input(s), input(s, 1), {output(s), output(s, 1)});
}

}  // namespace

Launch sum_channels(Setup& s, Task task, const Channels& channels, const Array& first,
                    const Array& second, const std::vector<Array>& results, int64_t divisor) {
  task.reads("a", first).reads("b", second).index("divisor", divisor);
  if (const int64_t width = part_width(task, channels, first, second))
    return sum_by_parts(s, task.define("MOMENTS", 0), channels, width, results);
  const auto [outer, count, inner] = channels;
  task.index("channels", count)
      .index("inner", inner)
      .define("PREPARE(row)", "")
      .define("STORE(row, sum)", "set_y(row, sum / divisor);")
      .define("TERM(row, j, term)", R"(
        const idx at = (j / inner * channels + row) * inner + j % inner;
        term = TERM_OF(WHICH, a(at), b(at), j / inner, row);
      )");
  std::vector<Launch> launches;
  launches.reserve(results.size());
  for (const Array& result : results) {
    launches.push_back(
        reduce_rows(s, Task(task).writes("y", result).define("WHICH", std::ssize(launches)),
                    {count, outer * inner, inner > 1}, widened(first.dtype), "PLUS"));
  }
  return in_order(std::move(launches));
}

void add_channel_sums(KernelTable& table) {
  const auto accepts = [](const Node& node) {
    return node.outputs().size() == 2 && node.output()->dtype() == DType::kFloat32;
  };
  for (const char* op : {ops::kChannelMoments, kChannelMoments})
    table.add(op, KernelTable::Work::kComputes, channel_moments, accepts);
  for (const char* op : {ops::kChannelSums, kChannelSums})
    table.add(op, KernelTable::Work::kComputes, channel_sums, accepts);
}

}  // namespace onward::gpu
