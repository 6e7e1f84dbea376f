#include "training/optimizer.h"

#include "ops/formulas.h"
#include "ops/training.h"
#include "training/schedule.h"

namespace onward::training {
namespace {

using enum OptimizerSettings::Kind;
using enum ops::AdamSetting;

/// A group's numbers are kAdamUpdate's settings, and then its learning rate.
constexpr int64_t kRate = kAdamSettings;
constexpr int64_t kGroupSize = kRate + 1;

int64_t group_of(const OptimizerSettings& optimizer, const Weight& weight) {
  const auto& groups = optimizer.groups;
  return std::find_if(groups.begin(), groups.end() - 1,
                      [&](const auto& group) { return weight.matches(group.parameters); }) -
         groups.begin();
}

std::array<double, kGroupSize> numbers_of(const OptimizerSettings& optimizer,
                                          const Hyperparameters& h, double rate, int64_t steps) {
  const auto correction = [&](double base) {
    return optimizer.corrects_bias ? 1 - std::pow(base, steps + 1) : 1;
  };
  const double root = std::sqrt(correction(h.beta));
  std::array<double, kGroupSize> n = {};
  n[kAlpha] = h.alpha;
  n[kAlphaRest] = 1 - h.alpha;
  n[kBeta] = h.beta;
  n[kBetaRest] = 1 - h.beta;
  n[kKept] = optimizer.kind == kAdamW ? 1 - rate * h.weight_decay : 1;
  n[kStep] = rate / correction(h.alpha);
  n[kRootFactor] = 1 / root;
  n[kEpsilon] = h.epsilon;
  n[kRate] = rate;
  if (optimizer.kind == kAdam) n[kCoupledDecay] = h.weight_decay;
  if (optimizer.decays_after_step) {
    n[kStep] *= root * n[kKept];
    n[kRootFactor] = 1;
  }
  if (optimizer.kind == kLamb) {  // In place of new weights, this gives their direction.
    n[kKept] = h.weight_decay;
    n[kStep] = -1 / correction(h.alpha);
  }
  return n;
}

Expr trust_ratio(const OptimizerSettings& optimizer, Expr weights, Expr direction) {
  const auto norm = [](Expr x) {
    return x.then("ReduceSumSquare", {{"keepdims", 0}}).then("Sqrt");
  };
  Builder& b = weights.builder();
  const Expr ratio =
      b.op("Clip", {norm(weights) / norm(direction), weights.like(optimizer.min_ratio),
                    weights.like(optimizer.max_ratio)});
  return b.where(norm(weights).with("Min", norm(direction)).with("Equal", ratio.like(0)),
                 ratio.like(1), ratio);
}

}  // namespace

std::string slot_name(std::string_view slot, std::string_view weight) {
  return text("{}{}/{}", kOwnPrefix, slot, weight);
}

Strings slots_of(const OptimizerSettings& optimizer, const Weight& weight) {
  if (optimizer.kind != kSgd) return {"first_moment", "second_moment"};
  return optimizer.groups[group_of(optimizer, weight)].momentum != 0 ? Strings{"momentum"}
                                                                     : Strings();
}

Tensor optimizer_feed(const Settings& settings, int64_t steps) {
  std::vector<double> all;
  for (const Hyperparameters& group : settings.optimizer.groups) {
    const double rate = scheduled_rate(settings.schedule, group.rate, steps);
    std::ranges::copy(numbers_of(settings.optimizer, group, rate, steps), std::back_inserter(all));
  }
  return Tensor::of(all);
}

Optimizer::Optimizer(StepGraph& step, const OptimizerSettings& settings, Expr factor, Expr applies)
    : step_(step),
      settings_(settings),
      feed_(step.add_feed(std::string(kOptimizerFeed), std::ssize(settings.groups) * kGroupSize)),
      factor_(factor),
      applies_(applies) {}

void Optimizer::add_update(const Weight& weight, Expr w, Expr gradient) {
  Builder& b = step_.b;
  const int64_t group = group_of(settings_, weight);
  const Hyperparameters& h = settings_.groups[group];
  const Expr numbers =
      feed_.cast(w->dtype()).slice(0, group * kGroupSize, (group + 1) * kGroupSize);
  const Expr rate = ops::gather(numbers, b.integer(kRate));
  const Expr factor = factor_.cast(w->dtype());
  std::vector<Expr> slots;
  for (const std::string& slot : slots_of(settings_, weight))
    slots.push_back(step_.add_variable(slot_name(slot, weight.name), *w));

  if (settings_.kind == kSgd) {
    Expr direction = gradient * factor;
    if (h.weight_decay != 0) direction = direction + w * h.weight_decay;
    if (!slots.empty()) {
      const Expr velocity = b.where(applies_, slots[0] * h.momentum + direction, slots[0]);
      step_.update(slots[0]->name, velocity);
      direction = settings_.is_nesterov ? direction + velocity * h.momentum : velocity;
    }
    return step_.update(weight.name, b.where(applies_, w - rate * direction, w));
  }
  const Values results = b.node(
      ops::kAdamUpdate,
      {w, gradient, slots[0], slots[1], numbers.slice(0, 0, kAdamSettings), factor, applies_}, {},
      3);
  for (const size_t i : {0, 1}) step_.update(slots[i]->name, results[i + 1]);
  if (settings_.kind != kLamb) return step_.update(weight.name, results[0]);
  const Expr direction = b(results[0]);
  step_.update(weight.name,
               b.where(applies_, w - rate * trust_ratio(settings_, w, direction) * direction, w));
}

}  // namespace onward::training
