// Resize, one axis at a time.

#include "providers/common/resizing.h"
#include "providers/gpu/kernels/table.h"

namespace onward::gpu {
namespace {

Launch resize(Setup& s, const Gpu& gpu) {
  Resizing resizing(s);
  if (resizing.passes.empty()) resizing.passes.push_back({1, 1, 1, s.size(), 1, {0}, {}});
  const DType between = widened(s.dtype());
  const std::array<size_t, 2> buffers = resizing.reserve(s, size_of(between));
  std::vector<Launch> launches;
  Array source = input(s);
  for (const Resizing::Pass& pass : resizing.passes) {
    const Array target = &pass == &resizing.passes.back()
                             ? output(s)
                             : Array{{nullptr, buffers[launches.size() % 2]},
                                     between,
                                     pass.output_size(),
                                     Array::Kind::kScratch};
    Task task = gpu.task("resize");
    if (!pass.weights.empty())
      task.reads("weights", table(gpu.device, Tensor::of(pass.weights).cast(between)));
    launches.emplace_back(task.reads("x", source)
                              .reads("sources", table(gpu.device, Tensor::of(pass.sources)))
                              .writes("y", target)
                              .define("WEIGHT(tap)", pass.weights.empty() ? "1" : "weights(tap)")
                              .index("old_size", pass.input)
                              .index("size", pass.output)
                              .index("inner", pass.inner)
                              .index("taps", pass.taps)
                              .for_each(pass.output_size(), R"(
      const idx origin = i / inner / size * old_size * inner + i % inner;
      const idx first = i / inner % size * taps;
      y_t sum = WEIGHT(first) * x(origin + (idx)sources(first) * inner);
      for (idx tap = first + 1; tap < first + taps; ++tap)
        sum += WEIGHT(tap) * x(origin + (idx)sources(tap) * inner);
      set_y(i, sum);
    )"));
    source = target;
  }
  return in_order(std::move(launches));
}

}  // namespace

void add_resize(KernelTable& table) {
  table.add("Resize", KernelTable::Work::kComputes, resize, [](const Node& node) {
    return node.string("coordinate_transformation_mode") != "tf_crop_and_resize" &&
           (is_float(node.input(0)->dtype()) || node.string("mode") == "nearest");
  });
}

}  // namespace onward::gpu
