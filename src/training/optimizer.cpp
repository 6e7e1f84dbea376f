#include "training/optimizer.h"

#include "ops/decomposition.h"
#include "ops/training/training.h"
#include "training/schedule.h"

namespace onward::training {
namespace {

using enum OptimizerSettings::Kind;
using enum ops::AdamSetting;

constexpr std::string_view kOptimizerFeed = "onward/optimizer";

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

Expr squares_of(Expr x) { return x.then("ReduceSumSquare", {{"keepdims", 0}}); }

class Optimizer {
 public:
  Optimizer(StepGraph& step, const OptimizerSettings& settings, Expr factor, Expr applies)
      : step_(step),
        b_(step.b),
        settings_(settings),
        feed_(step.add_feed(std::string(kOptimizerFeed), DType::kFloat64,
                            {std::ssize(settings.groups) * kGroupSize})),
        factor_(factor),
        applies_(applies) {}

  Expr sgd(const Part& part) {
    const Hyperparameters& h = settings_.groups[group_of(settings_, part.weight)];
    const Expr w = b_(part.values);
    Expr direction = b_(part.gradient) * factor_.cast(w->dtype());
    if (h.weight_decay != 0) direction = direction + w * h.weight_decay;
    for (Value* slot : add_slots(part)) {
      const Expr velocity = b_.where(applies_, b_(slot) * h.momentum + direction, slot);
      step_.update(slot->name, velocity);
      direction = settings_.is_nesterov ? direction + velocity * h.momentum : velocity;
    }
    return b_.where(applies_, w - rate(part) * direction, w);
  }

  /// For Lamb, it gives the direction.
  Expr adam(const Part& part) {
    const Values slots = add_slots(part);
    const Values results = b_.node(
        ops::kAdamUpdate,
        {part.values, part.gradient, slots[0], slots[1], numbers(part).slice(0, 0, kAdamSettings),
         factor_.cast(part.values->dtype()), applies_},
        {}, 3);
    for (const size_t i : {0, 1}) step_.update(slots[i]->name, results[i + 1]);
    return b_(results[0]);
  }

  /// The sums of squares are the whole weight's, and its direction's.
  Expr lamb(const Part& part, Value* direction, Value* own_squares, Value* direction_squares) {
    const Expr w = b_(part.values);
    const Expr own = b_(own_squares).then("Sqrt");
    const Expr other = b_(direction_squares).then("Sqrt");
    const Expr ratio =
        b_.op("Clip", {own / other, w.like(settings_.min_ratio), w.like(settings_.max_ratio)});
    const Expr trust = b_.where(own.with("Min", other).with("Equal", w.like(0)), w.like(1), ratio);
    return b_.where(applies_, w - rate(part) * trust * b_(direction), w);
  }

 private:
  Expr numbers(const Part& part) const {
    const int64_t group = group_of(settings_, part.weight);
    return feed_.cast(part.values->dtype()).slice(0, group * kGroupSize, (group + 1) * kGroupSize);
  }

  Expr rate(const Part& part) const { return ops::gather(numbers(part), b_.integer(kRate)); }

  Values add_slots(const Part& part) {
    Values slots;
    for (const std::string& slot : slots_of(settings_, part.weight)) {
      slots.push_back(step_.add_variable(slot_name(slot, part.weight.name), part.values->dtype(),
                                         part.values->facts.static_shape().value()));
    }
    return slots;
  }

  StepGraph& step_;
  Builder& b_;
  const OptimizerSettings& settings_;
  Expr feed_;
  Expr factor_;
  Expr applies_;
};

}  // namespace

std::string slot_name(std::string_view slot, std::string_view weight) {
  return text("{}{}/{}", kOwnPrefix, slot, weight);
}

Strings slots_of(const OptimizerSettings& optimizer, const Weight& weight) {
  if (optimizer.kind != kSgd) return {"first_moment", "second_moment"};
  return optimizer.groups[group_of(optimizer, weight)].momentum != 0 ? Strings{"momentum"}
                                                                     : Strings();
}

Feed optimizer_feed(const Settings& settings, double default_rate, int64_t steps) {
  std::vector<double> all;
  for (const Hyperparameters& group : settings.optimizer.groups) {
    const double rate = scheduled_rate(settings.schedule, group.rate_or(default_rate), steps);
    std::ranges::copy(numbers_of(settings.optimizer, group, rate, steps), std::back_inserter(all));
  }
  return {kOptimizerFeed, Tensor::of(all)};
}

Expr is_finite(Expr x) { return x.then("Abs").with("Less", x.like(HUGE_VAL)); }

Expr accumulated(StepGraph& step, Value* old, Value* gradient) {
  Builder& b = step.b;
  return b.where(step.flag(&Controls::starts_step), b(old).like(0), old) +
         b(gradient) * step.control(&Controls::gradient_factor).cast(old->dtype());
}

Expr sum_of_squares(Builder& b, const Values& tensors) {
  if (tensors.empty()) return b.scalar(DType::kFloat64, 0);
  const bool is_wide = std::ranges::count(tensors, DType::kFloat64, &Value::dtype) > 0;
  Values squares;
  for (Value* tensor : tensors) {
    squares.push_back(b(tensor)
                          .then("ReduceSumSquare")
                          .reshape({1})
                          .cast(is_wide ? DType::kFloat64 : DType::kFloat32));
  }
  return b.concat(squares).cast(DType::kFloat64).reduce("ReduceSum", {0}, false);
}

Expr clipped(Expr factor, Expr norm, const Settings& settings) {
  const auto most = settings.max_gradient_norm;
  return most ? factor * (*most / (norm + 1e-6)).with("Min", norm.like(1)) : factor;
}

Values add_optimizer(StepGraph& step, const OptimizerSettings& settings,
                     const std::vector<Part>& parts, Expr factor, Expr applies,
                     const OverParts& total) {
  Optimizer optimizer(step, settings, factor, applies);
  Values results;
  Values own;
  Values other;
  for (const Part& part : parts) {
    Value*& result =
        results.emplace_back(settings.kind == kSgd ? optimizer.sgd(part) : optimizer.adam(part));
    if (settings.kind != kLamb) continue;
    own.push_back(squares_of(step.b(part.values)));
    other.push_back(squares_of(step.b(result)));
    // A whole weight's direction need not wait in memory for the others.
    if (!total) result = optimizer.lamb(part, result, own.back(), other.back());
  }
  if (settings.kind != kLamb || !total) return results;
  own = total(own);
  other = total(other);
  for (size_t i = 0; i < parts.size(); ++i)
    results[i] = optimizer.lamb(parts[i], results[i], own[i], other[i]);
  return results;
}

}  // namespace onward::training
