#include "generation/model/attention_probe.h"

#include <algorithm>

#include "generation/model/step_layout.h"
#include "graph/ports.h"

namespace onward::generation {
namespace {

constexpr int64_t kProbeBatch = 2;
/// Windows are looked for up to this length.
constexpr int64_t kLongestProbe = int64_t{1} << 17;
/// The oldest exports mask a score by adding this.
constexpr double kMaskingBias = -1e4;

/// Returns a tensor in which neighbours along each axis differ, and that any float type can hold.
Tensor marked(Shape shape) {
  Tensor tensor(DType::kFloat32, std::move(shape));
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<float>()[i] = static_cast<float>(i % 251);
  return tensor;
}

/// A Probe computes some of a model's values for one token after a past of some length.
class Probe {
 public:
  Probe(const Model& model, int64_t past) : model_(model), past_(past) {}

  void want(Value* value) {
    if (value != nullptr && std::ranges::count(wanted_, value) == 0) wanted_.push_back(value);
  }

  /// Has a present hold `marked` numbers.
  void mark(const Append& append) { marked_.push_back(append); }

  Shape shape_of(const Append& append) const {
    return {kProbeBatch, append.shape[1], past_ + 1, append.shape[3]};
  }

  void run(SessionConfig config) {
    Model copy = with_wanted_outputs();
    Graph& graph = *copy.graph;
    const auto fix = [&](const char* name, const Tensor& contents) {
      if (Value* input = input_named(copy, name))
        graph.replace_uses(input, graph.add_constant(contents));
    };
    fix(kExtentInput, Tensor(DType::kUInt8, {past_, 0}));
    fix(kPositionsInput, Tensor::of(Ints(kProbeBatch, past_)));
    fix(kContextInput, Tensor::scalar(past_));
    input_named(copy, kTokensInput)->facts.shape = Dims{kProbeBatch};
    const Values outputs = graph.outputs();
    for (size_t i = 0; i < marked_.size(); ++i) {
      Value* present = outputs[wanted_.size() + i];
      graph.replace_uses(present,
                         graph.add_constant(marked(shape_of(marked_[i])).cast(present->dtype())));
    }
    NamedValues named;
    for (size_t i = 0; i < wanted_.size(); ++i)
      named.emplace_back(text("{}", i), graph.outputs()[i]);
    set_outputs(copy, named);

    config = {.providers = {config.providers.back()}, .level = OptimizationLevel::kBasic};
    optimize_export(copy, config, config.level);
    remove_unused_inputs(copy);
    require(copy.inputs.empty(), "its attention's mask depends on the tokens");
    results_ = Session(std::move(copy), config).run({});
  }

  Tensor result(const Value* value) const {
    return results_[std::ranges::find(wanted_, value) - wanted_.begin()].tensor().cast(
        DType::kFloat32);
  }

 private:
  /// A copy's values can be found only among its outputs, so the original briefly has those too.
  Model with_wanted_outputs() const {
    const Values own = model_.graph->outputs();
    Values outputs = wanted_;
    for (const Append& append : marked_) outputs.push_back(append.node->output());
    model_.graph->set_outputs(outputs);
    Model copy = copy_of(model_);
    model_.graph->set_outputs(own);
    return copy;
  }

  const Model& model_;
  int64_t past_;
  Values wanted_;
  std::vector<Append> marked_;
  std::vector<Datum> results_;
};

/// Throws unless the operand is the cache, with each head repeated for a run of the queries' heads.
void require_whole_cache(const Tensor& operand, const Shape& cache) {
  const Shape& shape = operand.shape();
  bool is_same = shape[0] == cache[0] && shape[1] > 0 && shape[1] % cache[1] == 0 &&
                 shape[2] == cache[2] && shape[3] == cache[3];
  const Tensor expected = marked(cache);
  const int64_t size = cache[2] * cache[3];
  for (int64_t head = 0; is_same && head < shape[0] * shape[1]; ++head) {
    is_same = std::ranges::equal(
        operand.span<float>().subspan(head * size, size),
        expected.span<float>().subspan(head / (shape[1] / cache[1]) * size, size));
  }
  require(is_same, "its attention does not read the cache as it lies");
}

/// Returns how many of the last keys the query sees.
int64_t count_visible(const Probe& probe, const CachedAttention& attention, int64_t keys) {
  const auto is_zero = [](float x) { return x == 0; };
  if (attention.guard != nullptr) {
    require(std::ranges::all_of(probe.result(attention.guard->input(0)).span<float>(), is_zero),
            "its attention gives some queries nothing");
  }
  const Value* given = attention.node->input(3);
  const Tensor bias = given != nullptr ? probe.result(given) : Tensor::scalar(0.0F);
  const std::span<const float> all = bias.span<float>();
  const int64_t width = bias.rank() > 0 ? bias.shape().back() : 1;
  const int64_t hidden = std::ranges::find_if(all, is_zero) - all.begin();
  bool is_causal = hidden < width;
  for (int64_t i = 0; i < bias.size(); ++i)
    is_causal = is_causal && (i % width < hidden ? all[i] <= kMaskingBias : all[i] == 0);
  if (const Value* mask = attention.node->input(4)) {
    const Tensor kept = probe.result(mask);
    const int64_t own = kept.rank() > 0 ? kept.shape().back() : 1;
    for (int64_t i = 0; i < kept.size(); ++i)
      is_causal = is_causal && (kept.data<float>()[i] != 0 || (own > 1 && i % own < hidden));
  }
  require(is_causal, "its attention has a bias, or a mask that is not causal");
  return keys - hidden;
}

}  // namespace

Ints probe_windows(const Model& model, const std::vector<CachedAttention>& attentions,
                   int64_t context_length, const SessionConfig& session) {
  const int64_t longest = std::clamp<int64_t>(context_length, 3, kLongestProbe);
  Ints windows;
  // The second length tells a window from chunks that start at fixed places.
  for (const int64_t keys : {longest, longest - 1, int64_t{3}}) {
    const bool is_short = keys == 3;
    if (!is_short && !windows.empty() && std::ranges::max(windows) < 0) continue;
    Probe probe(model, keys - 1);
    for (const CachedAttention& each : attentions) {
      probe.want(each.node->input(3));
      probe.want(each.node->input(4));
      probe.want(each.guard != nullptr ? each.guard->input(0) : nullptr);
      for (size_t i = 1; is_short && i <= 2; ++i) {
        probe.want(each.node->input(i));
        probe.mark(i == 1 ? each.keys : each.values);
      }
    }
    probe.run(session);
    for (size_t i = 0; i < attentions.size(); ++i) {
      const CachedAttention& each = attentions[i];
      const int64_t visible = count_visible(probe, each, keys);
      if (windows.size() == i) windows.push_back(visible < keys ? visible : -1);
      require(visible == (windows[i] > 0 ? std::min(windows[i], keys) : keys),
              "its attention has a mask that is neither causal nor a sliding window");
      if (!is_short) continue;
      require_whole_cache(probe.result(each.node->input(1)), probe.shape_of(each.keys));
      require_whole_cache(probe.result(each.node->input(2)), probe.shape_of(each.values));
    }
  }
  return windows;
}

}  // namespace onward::generation
