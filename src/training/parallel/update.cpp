#include "training/parallel/update.h"

#include "ops/decomposition.h"
#include "ops/registry.h"
#include "training/optimizer.h"
#include "training/parallel/rank_ops.h"
#include "training/parallel/stage_steps.h"

namespace onward::training {
namespace {

constexpr std::string_view kSlice = "slice";
constexpr std::string_view kValues = "values";

/// All ranks sum one vector, with an entry for each of the model's parameters.
Values total_over_ranks(Builder& b, const Values& scalars, const std::vector<size_t>& own,
                        size_t count) {
  Values entries(count, b.constant(Tensor::zeros(DType::kFloat64, {1})));
  for (size_t i = 0; i < own.size(); ++i)
    entries[own[i]] = b(scalars[i]).cast(DType::kFloat64).reshape({1});
  const Expr sums = sum_over_ranks(b.concat(entries));
  Values totals;
  for (size_t i = 0; i < own.size(); ++i) {
    totals.push_back(
        ops::gather(sums, b.integer(static_cast<int64_t>(own[i]))).cast(scalars[i]->dtype()));
  }
  return totals;
}

}  // namespace

Update::Update(const Layout& layout, Buckets& buckets, int rank, const Settings& settings,
               const SessionConfig& config, State& state)
    : layout_(layout),
      buckets_(buckets),
      rank_(rank),
      is_sharded_(settings.parallel.value().shards_optimizer),
      state_(state) {
  StepGraph step({std::make_unique<Graph>(standard_ops())});
  Builder& b = step.b;
  b.name_nodes("update");
  Values slices;
  for (const Tensor& slice : buckets.own_slices())
    slices.push_back(
        step.add_feed(given_name(kSlice, slices.size()), slice.dtype(), slice.shape()));
  const Expr factor = accumulates(settings) ? b.scalar(DType::kFloat64, 1)
                                            : step.control(&Controls::gradient_factor);
  const Expr norm = sum_over_ranks(sum_of_squares(b, slices)).then("Sqrt") * factor;
  step.graph().add_output(norm);

  std::vector<Part> parts;
  for (size_t i = 0; i < layout.parameters().size(); ++i) {
    const Weight& weight = layout.parameters()[i];
    if (layout.piece(rank, i).size() == 0) continue;
    own_.push_back(i);
    const Shape shape = own_part(buckets.view(i), i).shape();
    parts.push_back({weight,
                     is_sharded_ ? step.add_feed(given_name(kValues, i), weight.dtype(), shape)
                                 : step.add_variable(weight.name, weight.dtype(), shape),
                     step.add_feed(given_name(kSum, i), weight.dtype(), shape)});
    for (const std::string& slot : slots_of(settings.optimizer, weight))
      state.set(slot_name(slot, weight.name), Tensor::zeros(weight.dtype(), shape));
  }
  const OverParts total = [&](const Values& scalars) {
    return total_over_ranks(b, scalars, own_, layout.parameters().size());
  };
  const Values updated =
      add_optimizer(step, settings.optimizer, parts, clipped(factor, norm, settings),
                    is_finite(norm).with("And", step.flag(&Controls::ends_step)),
                    is_sharded_ ? total : OverParts());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!is_sharded_) step.update(parts[i].weight.name, updated[i]);
    // The new values take the place of their gradients, to be gathered from there.
    Builder at_once(step.graph(), step.graph().next(*updated[i]->producer()));
    if (is_sharded_) hand_over(at_once(updated[i]), own_[i], layout.piece(rank, own_[i]).begin);
  }
  session_ = std::move(step).compile(config);
}

Tensor Update::own_part(const Tensor& whole, size_t parameter) const {
  const Piece piece = layout_.piece(rank_, parameter);
  return is_sharded_ ? whole.part(piece.begin, {piece.size()}) : whole;
}

double Update::run(const Controls& controls, const Feed& optimizer, const RunOptions& options) {
  NamedFeeds feeds;
  feeds.add_all(kSlice, buckets_.own_slices());
  const auto weight = [&](size_t i) -> const Tensor& {
    return state_.get(layout_.parameters()[i].name);
  };
  for (const size_t i : own_) {
    feeds.add(kSum, i, own_part(buckets_.view(i), i));
    if (is_sharded_) feeds.add(kValues, i, own_part(weight(i), i));
  }
  const double norm =
      run_step(*session_, feeds.all(), {controls.feed(), optimizer}, options, state_)[0]
          .tensor()
          .to_double();
  if (is_sharded_) buckets_.share_slices([&](size_t i) { weight(i).copy_from(buckets_.view(i)); });
  return norm;
}

}  // namespace onward::training
