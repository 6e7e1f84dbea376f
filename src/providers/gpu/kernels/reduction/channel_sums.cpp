// Sums over all axes but one: the statistics of BatchNormalization, and the gradients of biases.

#include "providers/gpu/kernels/reduction/channel_sums.h"

#include "ops/normalization/backward.h"
#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/reduction/rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

constexpr int64_t kSummingThreads = 1 << 17;
/// A thread writes as much as it would read in two rows, so it takes many more than that.
constexpr int64_t kLeastRowsInPart = 16;

Channels channels_of(const Setup& s) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  return {product(s.shape(), 0, axis), s.shape()[axis], product(s.shape(), axis + 1)};
}

/// The variance is taken about the mean, in a second pass, so it does not cancel.
Launch channel_moments(Setup& s, const Gpu& gpu) {
  const Channels channels = channels_of(s);
  const auto mean_of = [&](Task task, const char* term, size_t result) {
    return sum_channels(s, task.define("TERM_OF(a, b, channel)", term), channels, input(s),
                        input(s), output(s, result), channels.outer * channels.inner);
  };
  return in_order({mean_of(gpu.task("sum_channels"), "(a)", 0),
                   mean_of(gpu.task("sum_channels").reads("mean", output(s)),
                           "((a) - mean(channel)) * ((a) - mean(channel))", 1)});
}

Launch channel_sums(Setup& s, const Gpu& gpu) {
  const auto sum_of = [&](const char* term, size_t result) {
    return sum_channels(
        s,
        gpu.task("sum_channels").reads("mean", input(s, 2)).define("TERM_OF(a, b, channel)", term),
        channels_of(s), input(s), input(s, 1), output(s, result), 1);
  };
  return in_order({sum_of("(a)", 0), sum_of("(a) * ((b) - mean(channel))", 1)});
}

}  // namespace

Launch sum_channels(Setup& s, Task task, const Channels& channels, const Array& first,
                    const Array& second, const Array& result, int64_t divisor) {
  const auto [outer, count, inner] = channels;
  task.reads("a", first)
      .reads("b", second)
      .writes("y", result)
      .index("channels", count)
      .index("divisor", divisor)
      .define("PREPARE(row)", "")
      .define("STORE(row, sum)", "set_y(row, sum / divisor);");
  const int64_t width = std::max(wide_count(first.dtype), wide_count(second.dtype));
  if (!task.has_warps() || inner != 1 || count % width != 0 || outer < 2 * kLeastRowsInPart) {
    task.index("inner", inner).define("TERM(row, j, term)", R"(
      const idx at = (j / inner * channels + row) * inner + j % inner;
      term = TERM_OF(a(at), b(at), row);
    )");
    return reduce_rows(s, task, {count, outer * inner, inner > 1}, DType::kFloat32, "PLUS");
  }

  // With the channels last, a thread sums some neighbouring channels over a part of the rows.
  const int64_t parts =
      std::clamp<int64_t>(kSummingThreads / (count / width), 1, outer / kLeastRowsInPart);
  task.writes("part_sums", scratch(s, DType::kFloat32, parts * count));
  const Command by_parts = Task(task)
                               .include(warp_helpers())
                               .define("WIDTH", width)
                               .index("rows", outer)
                               .index("parts", parts)
                               .for_each(parts * count / width, R"(
    const idx first = i * WIDTH % channels;
    float sums[WIDTH] = {};
    _Pragma("unroll 4") for (idx row = i * WIDTH / channels; row < rows; row += parts) {
      float from_a[WIDTH];
      float from_b[WIDTH];
      LOAD_WIDE(a, row * channels + first, from_a)
      LOAD_WIDE(b, row * channels + first, from_b)
      UNROLL for (int p = 0; p < WIDTH; ++p) sums[p] += TERM_OF(from_a[p], from_b[p], first + p);
    }
    STORE_WIDE(part_sums, i * WIDTH, sums)
  )");
  task.define("TERM(row, j, term)", "term = part_sums(j * channels + row);");
  return in_order({by_parts, reduce_rows(s, task, {count, parts, false}, DType::kFloat32, "PLUS")});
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
