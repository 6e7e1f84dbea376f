#include "quantization/sensitivity.h"

#include <cmath>
#include <numeric>

#include "quantization/rewriting.h"

namespace onward::quantization {
namespace {

/// This holds a tensor of some value for each example that is tried.
using Samples = std::vector<Tensor>;

class Prober {
 public:
  Prober(const Model& model, WeightCodes& codes, const std::vector<Ladder>& ladders)
      : model_(model),
        codes_(codes),
        layers_(codes.layers()),
        job_(codes.job()),
        ladders_(ladders) {
    const auto can_change = [&](size_t i) {
      return ladders[i].forms.size() > 1 && !layers_[i].graph->is_nested();
    };
    groups_ = group_by_input(layers_, can_change);
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (!can_change(i)) continue;
      probed_.push_back(i);
      if (!layers_[i].is_product()) groups_.push_back({i});
    }
  }

  std::vector<Sensitivity> measure(const Values& judged, Judge& judge, const Agreement& whole) {
    std::vector<Sensitivity> all(layers_.size());
    if (probed_.empty()) return all;
    numbers_ = iota(0, std::ssize(whole.losses));
    std::ranges::stable_sort(numbers_, std::greater(), [&](int64_t i) { return whole.losses[i]; });
    // If there is time for one example only, the very worst would be too much of an exception.
    const auto typical = numbers_.begin() + std::ssize(numbers_) / 5;
    std::rotate(numbers_.begin(), typical, typical + 1);
    capture_inputs();
    // The losses on these examples are scaled to stand for those on all.
    double tried = 0;
    for (const int64_t i : numbers_)
      tried += whole.losses[i] / static_cast<double>(numbers_.size());
    const double scale = tried > 0 ? whole.loss / tried : 1;
    std::map<size_t, std::unique_ptr<Spool>> errors;
    for (size_t k = 0; k < probed_.size(); ++k) {
      job_.report("Trying each layer", k, probed_.size());
      const size_t i = probed_[k];
      errors[i] = std::make_unique<Spool>(job_.scratch);
      all[i] = try_forms(i, *errors[i]);
    }
    inputs_.clear();

    const Runner noisy = with_noise_inputs(judged);
    const Tensor nothing = Tensor::zeros(DType::kFloat32, {largest_result_});
    for (size_t k = 0; k < groups_.size(); ++k) {
      job_.report("Measuring each layer's effect", k, groups_.size());
      const std::vector<size_t>& group = groups_[k];
      const auto outputs = [&](size_t example) {
        std::vector<Tensor> noise;
        for (const size_t i : probed_) {
          const bool is_on = std::ranges::count(group, i) > 0;
          noise.push_back(is_on ? errors[i]->read(example) : nothing.part(0, shapes_[i][example]));
        }
        return noisy(examples_[example], noise);
      };
      double power = 0;
      for (const size_t i : group) power += all[i].losses[0];
      const double gain = power > 0 ? scale * loss_with(judge, outputs) / power : 0;
      for (const size_t i : group) {
        for (double& loss : all[i].losses) loss *= gain;
      }
    }
    return all;
  }

 private:
  Values varying_inputs(size_t layer) const {
    const Layer& own = layers_[layer];
    Values inputs;
    for (size_t slot = 0; slot < own.node->inputs().size(); ++slot) {
      Value* input = own.node->input(slot);
      const bool is_weight = slot == own.slot || (own.kind == Layer::Kind::kExperts && slot > 1);
      if (input != nullptr && input->constant() == nullptr && !is_weight &&
          std::ranges::count(inputs, input) == 0) {
        inputs.push_back(input);
      }
    }
    return inputs;
  }

  /// A product's bias counts, since it is corrected.
  Value* result(size_t layer) const {
    const Node* add = layers_[layer].bias_node();
    return add != nullptr ? add->output() : layers_[layer].result();
  }

  /// Returns roughly how many multiplications a layer does for its first varying input.
  double work(size_t layer, const Tensor& x) const {
    const Layer& own = layers_[layer];
    if (own.kind == Layer::Kind::kTable) return 0;
    const int64_t channels = own.is_product() ? own.input_channels() : own.matrix().depth();
    const int64_t skipped = own.kind == Layer::Kind::kConv ? product(own.node->ints("strides")) : 1;
    return static_cast<double>(x.size()) * static_cast<double>(own.weight_count()) /
           static_cast<double>(channels * skipped);
  }

  void capture_inputs() {
    // Each group of layers costs a run of each example, so a large model gets fewer examples.
    constexpr double kWorkAllowed = 2e11;
    constexpr size_t kMostExamples = 16;
    Values wanted;
    for (const size_t i : probed_) {
      for (Value* input : varying_inputs(i)) {
        if (inputs_.try_emplace(input).second) wanted.push_back(input);
      }
    }
    const Runner runner = Draft(model_, wanted).compile(job_);
    double spent = 0;
    while (examples_.size() < std::min(job_.held_out, kMostExamples) && spent < kWorkAllowed) {
      const std::vector<Tensor> values =
          runner(examples_.emplace_back(job_.example(numbers_[examples_.size()])));
      for (size_t k = 0; k < wanted.size(); ++k) inputs_[wanted[k]].push_back(values[k]);
      for (const size_t i : probed_) {
        const Values own = varying_inputs(i);
        if (!own.empty())
          spent += work(i, inputs_[own[0]].back()) * static_cast<double>(groups_.size());
      }
    }
    numbers_.resize(examples_.size());
  }

  Samples run_alone(size_t layer, Form form) {
    const Values given = varying_inputs(layer);
    const auto given_for = [&](size_t example) {
      std::vector<Tensor> tensors;
      for (const Value* input : given) tensors.push_back(inputs_[input][example]);
      return tensors;
    };
    Draft draft(model_, {result(layer)}, given, given_for(0));
    std::vector<Form> forms(layers_.size(), Form::kOriginal);
    forms[layer] = form;
    rewrite_layers(draft, codes_, forms);
    Builder b(draft.graph());
    b.graph().set_outputs({b(b.graph().outputs()[0]).transpose(layers_[layer].to_channels_last())});
    const Runner runner = std::move(draft).compile(job_);
    Samples results;
    for (size_t i = 0; i < examples_.size(); ++i)
      results.push_back(runner(examples_[i], given_for(i))[0]);
    return results;
  }

  /// The losses are the layer's own sums of squared errors. Those of its first form are spooled.
  Sensitivity try_forms(size_t layer, Spool& first_errors) {
    const Samples exact = run_alone(layer, Form::kOriginal);
    Sensitivity own;
    for (const Form form : ladders_[layer].forms) {
      double& squares = own.losses.emplace_back();
      const Samples results = form == Form::kOriginal ? Samples() : run_alone(layer, form);
      for (size_t i = 0; i < results.size(); ++i) {
        const std::span<float> errors = results[i].span<float>();
        for (size_t k = 0; k < errors.size(); ++k) errors[k] -= exact[i].data<float>()[k];
        squares = std::inner_product(errors.begin(), errors.end(), errors.begin(), squares);
        if (own.losses.size() == 1) first_errors.add(results[i]);
      }
      if (!std::isfinite(squares)) squares = 1e30;
    }
    for (const Tensor& y : exact) {
      shapes_[layer].push_back(y.shape());
      largest_result_ = std::max(largest_result_, y.size());
    }
    if (const Values given = varying_inputs(layer); !given.empty()) {
      for (const Tensor& x : inputs_[given[0]]) own.work += work(layer, x);
    }
    return own;
  }

  /// Returns the model with an input for each probed layer, which is added to its result.
  Runner with_noise_inputs(const Values& judged) const {
    Draft draft(model_);
    Graph& graph = draft.graph();
    Values outputs;
    for (const Value* value : judged) outputs.push_back(draft[value]);
    graph.set_outputs(outputs);
    for (const size_t i : probed_) {
      Value* y = draft[result(i)];
      const Ints order = layers_[i].to_channels_last();
      const bool is_moved = !order.empty() && y->rank() >= 0;
      Value* noise =
          draft.add_given({y->facts.type, is_moved ? permute(y->shape(), order) : y->facts.shape});
      Builder b(graph, graph.next(*y->producer()));
      interpose(b, y, [&](Expr x) { return x + b(noise).transpose(inverse_permutation(order)); });
    }
    return std::move(draft).compile(job_);
  }

  double loss_with(Judge& judge, FunctionRef<std::vector<Tensor>(size_t)> outputs) const {
    try {
      return judge(numbers_, outputs).loss;
    } catch (const Error& error) {
      // The noise has changed a later value's shape, which is as bad as an error can be.
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      return loss_of(job_, kBrokenError);
    }
  }

  const Model& model_;
  WeightCodes& codes_;
  const std::vector<Layer>& layers_;
  const Job& job_;
  const std::vector<Ladder>& ladders_;
  std::vector<size_t> probed_;
  /// Products that read one input are measured together, and share what is found.
  std::vector<std::vector<size_t>> groups_;
  /// These are the examples that are tried, and their numbers.
  std::vector<Example> examples_;
  Ints numbers_;
  std::map<const Value*, Samples> inputs_;
  std::map<size_t, std::vector<Shape>> shapes_;
  int64_t largest_result_ = 0;
};

}  // namespace

std::vector<Sensitivity> measure_layers(const Model& model, const Values& judged, Judge& judge,
                                        const Agreement& whole, WeightCodes& codes,
                                        const std::vector<Ladder>& ladders) {
  return Prober(model, codes, ladders).measure(judged, judge, whole);
}

}  // namespace onward::quantization
