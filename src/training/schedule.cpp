#include "training/schedule.h"

#include <algorithm>
#include <numbers>

namespace onward::training {

double scheduled_rate(const ScheduleSettings& schedule, double rate, int64_t steps) {
  const auto step = static_cast<double>(steps);
  if (step < schedule.warmup_steps) return rate * step / std::max(1.0, schedule.warmup_steps);
  const double progress =
      std::min(1.0, (step - schedule.warmup_steps) /
                        std::max(1.0, schedule.total_steps - schedule.warmup_steps));
  switch (schedule.kind) {
    case ScheduleSettings::Kind::kConstant:
      return rate;
    case ScheduleSettings::Kind::kLinear:
      return rate * (1 - progress);
    case ScheduleSettings::Kind::kCosine:
      return rate * (1 + std::cos(2 * std::numbers::pi * schedule.cycles * progress)) / 2;
    case ScheduleSettings::Kind::kPolynomial:
      break;
  }
  const double end = std::min(schedule.end_rate, rate);
  return (rate - end) * std::pow(1 - progress, schedule.power) + end;
}

void LossScale::observe(const LossScaleSettings& settings, bool overflowed) {
  if (!overflowed && ++streak < settings.window) return;
  value = std::clamp(overflowed ? value / 2 : value * 2, settings.least, settings.most);
  streak = 0;
}

}  // namespace onward::training
