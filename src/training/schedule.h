// What changes from step to step, other than tensors.
#pragma once

#include "training/settings.h"

namespace onward::training {

/// Returns the learning rate after `steps` updates, for a group whose own is `rate`.
double scheduled_rate(const ScheduleSettings& schedule, double rate, int64_t steps);

/// Halves on an overflow, and doubles after a window of steps without one.
struct LossScale {
  double value;
  int64_t streak = 0;

  void observe(const LossScaleSettings& settings, bool overflowed);
};

}  // namespace onward::training
