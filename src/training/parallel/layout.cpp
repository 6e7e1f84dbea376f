#include "training/parallel/layout.h"

#include <numeric>

namespace onward::training {
namespace {

/// This counts elements. Every parameter and every slice starts where kernels can read it.
constexpr int64_t kAlignment = Device::kAlignment / sizeof(float);

std::vector<Weight> find_parameters(const Recipe& recipe, const StepGraph& whole) {
  StepGraph copy = excerpt(whole, {whole.graph().outputs()[0]});
  for (const Weight& weight : recipe.model.weights()) {
    if (!copy.variables.contains(weight.name))
      copy.add_variable(weight.name, weight.dtype(), weight.shape);
  }
  return add_gradients(copy, recipe).weights;
}

}  // namespace

int64_t Bucket::slice_start(int rank) const {
  return slice_size() * (std::ranges::find(ranks, rank) - ranks.begin());
}

Layout::Layout(const Recipe& recipe, const Stages& training, const std::vector<Strings>& cuts,
               int ranks)
    : ranks_(ranks),
      stages_(training.count()),
      is_sharded_(recipe.settings.parallel.value().shards_optimizer),
      parameters_(find_parameters(recipe, training.whole())) {
  for (size_t i = 0; i < parameters_.size(); ++i) indices_[parameters_[i].name] = i;
  const auto note_weights = [&](const Stages& stages) {
    for (int i = 0; i < stages_; ++i) {
      for (const auto& [name, value] : stages.stage(i).variables) stages_of_[name].insert(i);
    }
  };
  if (stages_ > 1) {
    note_weights(training);
    note_weights(Stages(recipe, Mode::kEvaluation, cuts));
    note_weights(Stages(recipe, Mode::kPrediction, cuts));
  }
  for (const Weight& weight : recipe.model.weights())
    stages_of_.try_emplace(weight.name, std::set{stages_ - 1});
  fill_buckets(training.whole(), recipe.settings.parallel.value().bucket_mib * 0x1p20);
}

/// A gradient is whole once the backward pass has reached the first use of its weight.
void Layout::fill_buckets(const StepGraph& whole, double bucket_bytes) {
  std::vector<size_t> order;
  bucket_positions_.resize(parameters_.size());
  std::vector<bool> is_seen(parameters_.size());
  for (const Node& node : whole.graph().nodes()) {
    for (const Value* x : node.inputs()) {
      const auto index = x != nullptr ? indices_.find(x->name) : indices_.end();
      if (index == indices_.end() || whole.variables.at(x->name) != x || is_seen[index->second])
        continue;
      is_seen[index->second] = true;
      order.push_back(index->second);
    }
  }
  for (auto i = order.rbegin(); i != order.rend(); ++i) {
    const Weight& weight = parameters_[*i];
    const int64_t size = round_up(product(weight.shape), kAlignment);
    const Bucket fresh = {holders(weight), weight.dtype()};
    if (buckets_.empty() || buckets_.back().ranks != fresh.ranks ||
        buckets_.back().dtype != fresh.dtype ||
        static_cast<double>((buckets_.back().size + size) * size_of(fresh.dtype)) > bucket_bytes)
      buckets_.push_back(fresh);
    Bucket& bucket = buckets_.back();
    bucket_positions_[*i] = {buckets_.size() - 1, bucket.size};
    bucket.parameters.push_back(*i);
    bucket.size += size;
  }
  for (Bucket& bucket : buckets_)
    bucket.size = round_up(bucket.size, kAlignment * std::ssize(bucket.ranks));
}

std::vector<int> Layout::holders(const Weight& weight) const {
  std::vector<int> ranks(ranks_);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::erase_if(ranks, [&](int rank) { return !holds(rank, weight); });
  return ranks;
}

Piece Layout::piece(int rank, size_t parameter) const {
  if (!holds(rank, parameters_[parameter])) return {};
  const int64_t size = product(parameters_[parameter].shape);
  if (!is_sharded_) return {0, size};
  const Bucket& bucket = buckets_[bucket_positions_[parameter].bucket];
  const int64_t begin = bucket.slice_start(rank) - bucket_positions_[parameter].offset;
  return {std::clamp<int64_t>(begin, 0, size),
          std::clamp<int64_t>(begin + bucket.slice_size(), 0, size)};
}

}  // namespace onward::training
