#include "quantization/stages.h"

#include <cmath>

#include "base/system/os.h"
#include "passes/queries.h"
#include "quantization/gptq.h"
#include "quantization/spool.h"

namespace onward::quantization {
namespace {

/// This lists the layers that read one input.
using Group = std::vector<size_t>;

class StagedRounding {
 public:
  StagedRounding(const Model& model, WeightCodes& codes, std::span<const Form> forms)
      : model_(model),
        codes_(codes),
        layers_(codes.layers()),
        job_(codes.job()),
        forms_(forms),
        multiply_(model.graph->ops(), job_) {
    Values results;
    for (const Layer& layer : layers_) results.push_back(layer.result());
    activations_ = dependents(*model.graph, results);
    for (const Node& node : model.graph->nodes()) places_.emplace(&node, places_.size());
  }

  void run() {
    // A stage has this many numbers in its Hessians and its weights, unless one input has more.
    constexpr int64_t kStageSize = 12'000'000;
    const std::vector<Group> groups =
        group_by_input(layers_, [&](size_t i) { return forms_[i] == Form::kBlocks4; });
    for (size_t first = 0, end = 0; first < groups.size(); first = end) {
      for (int64_t size = 0; end < groups.size(); ++end) {
        const int64_t depth = layers_[groups[end][0]].matrix().depth();
        size += depth * depth;
        for (const size_t i : groups[end]) size += layers_[i].weight_count();
        if (size > kStageSize && end > first) break;
      }
      const auto report = [&](size_t done, size_t total) {
        job_.report("Rounding weights", first * total + (end - first) * done,
                    groups.size() * total);
      };
      const Node* next = end < groups.size() ? layers_[groups[end][0]].node : nullptr;
      run_stage(std::span(groups).subspan(first, end - first), next, report);
      os::trim_heap();
    }
  }

 private:
  using Spools = std::vector<std::pair<Value*, std::shared_ptr<Spool>>>;
  using Report = FunctionRef<void(size_t, size_t)>;

  /// Returns the activations that are made before a node, and read by it or after it.
  Values crossing(const Node& next) const {
    const auto is_later = [&](const Use& use) { return places_.at(use.node) >= places_.at(&next); };
    Values values;
    for (const Node& node : model_.graph->nodes()) {
      if (&node == &next) break;
      for (Value* value : node.outputs()) {
        const Type& type = value->facts.type;
        if (activations_.contains(value) && type.is_tensor() && !type.optional &&
            type.dtype != DType::kString && std::ranges::any_of(value->uses(), is_later)) {
          values.push_back(value);
        }
      }
    }
    return values;
  }

  /// Returns the values that the stage starts from, for one calibration example.
  std::vector<Tensor> read_spools(size_t example) const {
    std::vector<Tensor> tensors;
    for (const auto& [value, spool] : spools_) tensors.push_back(spool->read(example));
    return tensors;
  }

  /// The stage runs with its original weights. Giving later stages the results of the rounded ones
  /// would take another pass, and lowers the KL divergence of SmolLM2 by only 2%.
  void run_stage(std::span<const Group> groups, const Node* next, Report report) {
    Values given;
    Values wanted = next != nullptr ? crossing(*next) : Values();
    Spools kept;
    for (const auto& entry : spools_) {
      given.push_back(entry.first);
      if (std::erase(wanted, entry.first) > 0) kept.push_back(entry);
    }
    Spools made;
    for (Value* value : wanted) made.emplace_back(value, std::make_shared<Spool>(job_.scratch));
    std::vector<Hessian> hessians;
    for (const Group& group : groups) {
      wanted.push_back(layers_[group[0]].input());
      hessians.emplace_back(layers_[group[0]].matrix().depth(), multiply_);
    }

    const Runner runner = Draft(model_, wanted, given, read_spools(0)).compile(job_);
    const size_t count = job_.example_count - job_.held_out;
    for (size_t i = 0; i < count; ++i) {
      report(i, count);
      const std::vector<Tensor> values = runner(job_.example(job_.held_out + i), read_spools(i));
      for (size_t k = 0; k < made.size(); ++k) made[k].second->add(values[k]);
      for (size_t k = 0; k < groups.size(); ++k) hessians[k].add(values[made.size() + k]);
    }
    for (size_t k = 0; k < groups.size(); ++k) round_group(groups[k], std::move(hessians[k]));
    spools_ = std::move(kept);
    spools_.insert(spools_.end(), made.begin(), made.end());
  }

  void round_group(const Group& group, Hessian hessian) {
    const Compensator compensator = [&] {
      const Tensor sums = std::move(hessian).finish();
      require(std::ranges::all_of(sums.span<float>(), [](float x) { return std::isfinite(x); }),
              "the layer '{}' gets a NaN or a huge number from the examples; mend or remove those",
              layers_[group[0]].name());
      return Compensator(sums, multiply_);
    }();
    Team team(job_.session.threads);
    for (const size_t i : group)
      codes_.set_blocks(i, compensator.round(read_rows(layers_[i].matrix(), team), team));
  }

  const Model& model_;
  WeightCodes& codes_;
  const std::vector<Layer>& layers_;
  const Job& job_;
  std::span<const Form> forms_;
  Multiplier multiply_;
  std::unordered_set<const Value*> activations_;
  std::unordered_map<const Node*, size_t> places_;
  /// Each value that the coming stages read has a tensor here for each example.
  Spools spools_;
};

}  // namespace

void round_in_stages(const Model& model, WeightCodes& codes, std::span<const Form> forms) {
  StagedRounding(model, codes, forms).run();
}

}  // namespace onward::quantization
