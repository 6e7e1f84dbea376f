// A training step's checks, and its update of the weights.

#include "ops/training/training.h"

#include "providers/gpu/kernels/table.h"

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
  using enum ops::AdamSetting;
  Task task = gpu.task("adam");
  size_t next = 0;
  for (const char* name : {"w", "g", "m", "v", "settings", "factor", "applies"})
    task.reads(name, input(s, next++));
  next = 0;
  for (const auto& [name, old] : {std::pair{"new_w", 0}, {"new_m", 2}, {"new_v", 3}}) {
    s.allow_in_place(old, next);
    task.writes(name, output(s, next++));
  }
  for (const auto& [name, i] : {std::pair{"COUPLED_DECAY", kCoupledDecay},
                                {"ALPHA", kAlpha},
                                {"ALPHA_REST", kAlphaRest},
                                {"BETA", kBeta},
                                {"BETA_REST", kBetaRest},
                                {"KEPT", kKept},
                                {"STEP", kStep},
                                {"ROOT_FACTOR", kRootFactor},
                                {"EPSILON", kEpsilon}}) {
    task.define(name, text("settings({})", static_cast<int>(i)));
  }
  return task.for_each(s.size(), R"(
    w_t weight = w(i);
    w_t first = m(i);
    w_t second = v(i);
    if (applies(0)) {
      const w_t gradient = g(i) * factor(0) + weight * COUPLED_DECAY;
      first = first * ALPHA + gradient * ALPHA_REST;
      second = second * BETA + gradient * gradient * BETA_REST;
      weight = weight * KEPT - STEP * first / (sqrt(second) * ROOT_FACTOR + EPSILON);
    }
    set_new_w(i, weight);
    set_new_m(i, first);
    set_new_v(i, second);
  )");
}

}  // namespace

void add_training(KernelTable& table) {
  using enum KernelTable::Work;
  table.add(ops::kAdamUpdate, kComputes, adam_update,
            [](const Node& node) { return node.outputs().size() == 3; });
  table.add(ops::kRequire, kComputes, requirement);
}

}  // namespace onward::gpu
