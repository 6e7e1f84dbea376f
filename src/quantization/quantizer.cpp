#include "quantization/quantizer.h"

#include <cmath>

#include "base/system/os.h"
#include "graph/inference.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "quantization/float16.h"
#include "quantization/rewriting.h"
#include "quantization/smoothing.h"
#include "quantization/sparing.h"
#include "quantization/stages.h"

namespace onward::quantization {
namespace {

/// Where a fixed range would add more than this share of noise to a product's power, a scale for
/// each row is worth its time. That is mostly so after a GELU, whose outliers lie in a few tokens.
constexpr double kMostStaticNoise = 5e-4;

/// Some exporters list all weights as inputs with default values. Those must become constants.
void freeze_weights(Model& model) {
  const auto is_weight = [](const Port& port) {
    return port.default_value && port.default_value->rank() >= 2 && is_float(port.type.dtype);
  };
  if (std::ranges::none_of(model.inputs, is_weight)) return;
  const Values inputs = model.graph->inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto& value = model.inputs[i].default_value)
      model.graph->make_constant(inputs[i], *value);
  }
  std::erase_if(model.inputs, [](const Port& port) { return port.default_value.has_value(); });
  infer(*model.graph);
}

/// Leaves each product a MatMul or a Conv, with any BatchNormalization folded into its weights.
Model prepared(Model model, const Job& job) {
  freeze_weights(model);
  if (job.is_language_model()) return model;
  expand_composites(*model.graph, [](const Node& node) { return node.is("Gemm"); });
  optimize_model(model, job.session);
  return model;
}

/// Returns whether a value is the last layer's result, with at most a Softmax or the like after it.
bool holds_scores(const Value& value, const std::vector<Layer>& layers) {
  const Node* node = value.producer();
  if (node != nullptr && is_one_of(*node, {"Softmax", "LogSoftmax", "Sigmoid"}))
    node = node->input(0)->producer();
  return std::ranges::any_of(layers, [&](const Layer& layer) {
    return layer.kind == Layer::Kind::kMatMul && layer.matrix().rows() > 1 && node != nullptr &&
           (layer.node == node || layer.bias_node() == node);
  });
}

class Quantizer {
 public:
  Quantizer(Model model, const Job& job)
      : job_(job),
        model_(prepared(std::move(model), job)),
        layers_(find_layers(*model_.graph)),
        ladders_(ladders_of(layers_, job)),
        judged_(values_to_judge(model_, job)),
        codes_(layers_, job),
        rungs_(layers_.size()),
        is_out_of_range_(layers_.size()) {
    require(std::ranges::any_of(ladders_, [](const Ladder& x) { return x.forms.size() > 1; }),
            "the model has no float32 weights that are worth quantizing; if it is quantized or in "
            "float16 already, give its float32 original");
    // As outputs, the judged values keep their scale, and can be found in each draft.
    for (Value* value : judged_) model_.graph->add_output(value);
  }

  Result run() {
    Result result;
    std::optional<Judge> judge;
    if (!judged_.empty()) judge.emplace(Draft(model_, judged_).compile(job_), job_);
    os::trim_heap();
    calibrate();
    if (judge) {
      const Agreement agreement = meet_tolerance(*judge);
      const Value* worst = judged_[agreement.worst];
      const auto& outputs = model_.graph->outputs();
      const size_t place = std::ranges::find(outputs, worst) - outputs.begin();
      result.agreement = agreement;
      result.judged = place < model_.outputs.size() ? model_.outputs[place].name : worst->name;
      result.has_scores = job_.is_language_model() || holds_scores(*worst, layers_);
    }
    result.model = quantized().finish();
    result.layers = report();
    return result;
  }

 private:
  std::vector<Form> forms() const {
    std::vector<Form> all;
    for (size_t i = 0; i < layers_.size(); ++i) all.push_back(ladders_[i].forms[rungs_[i]]);
    return all;
  }

  void calibrate() {
    if (job_.format == Format::kFloat16) return find_what_overflows();
    if (job_.example_count == job_.held_out) return;
    const std::vector<Form> first = forms();
    const auto is_observed = [&](size_t i) {
      return first[i] == Form::kStatic ||
             (first[i] == Form::kDynamic && layers_[i].kind == Layer::Kind::kMatMul);
    };
    std::vector<Site> sites = observe_sites(model_, layers_, is_observed, job_);
    smooth(layers_, sites, job_);
    if (!job_.has_calibration_data()) return;
    codes_.calibrate(sites);
    for (const Site& site : sites) {
      const double noise = codes_.input_coding(site.readers[0]).noise / signal_power(site);
      for (const size_t i : site.readers) {
        if (noise > kMostStaticNoise && ladders_[i].forms[1] == Form::kDynamic)
          ladders_[i].forms.erase(ladders_[i].forms.begin());
      }
    }
    round_in_stages(model_, codes_, first);
  }

  void find_what_overflows() {
    if (!job_.is_language_model()) float16_.emplace(model_, layers_, job_);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const auto fits = [](const ops::StoredMatrix& matrix) {
        return std::ranges::all_of(matrix.tensors, fits_float16);
      };
      is_out_of_range_[i] = !std::ranges::all_of(layers_[i].matrices, fits) ||
                            (float16_ && float16_->is_out_of_range(*layers_[i].node));
      if (is_out_of_range_[i]) ladders_[i].forms = {Form::kOriginal};
    }
  }

  Draft quantized() {
    Draft draft(model_);
    std::vector<Form> own = forms();
    std::unordered_set<const Node*> spared;
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i] == Form::kOriginal) spared.insert(layers_[i].node);
    }
    if (float16_) float16_->apply(draft, spared);
    std::ranges::replace(own, Form::kFloat16, Form::kOriginal);
    rewrite_layers(draft, codes_, own);
    return draft;
  }

  Agreement check(Judge& judge) {
    job_.report("Checking the result", 0, 1);
    Draft draft = quantized();
    const Values& outputs = draft.graph().outputs();
    draft.graph().set_outputs({outputs.end() - std::ssize(judged_), outputs.end()});
    const Runner runner = std::move(draft).compile(job_);
    return judge(iota(0, static_cast<int64_t>(job_.held_out)), [&](size_t i) {
      job_.report("Checking the result", i, job_.held_out);
      return runner(job_.example(i));
    });
  }

  Agreement meet_tolerance(Judge& judge) {
    Agreement agreement = check(judge);
    if (agreement.error <= job_.tolerance && !job_.measures_layers) return agreement;
    os::trim_heap();
    sensitivities_ = measure_layers(model_, judged_, judge, agreement, codes_, ladders_);
    Sparing sparing(layers_, ladders_, sensitivities_, agreement.loss);
    const double allowed = loss_of(job_, job_.tolerance);
    const auto check_after = [&](size_t moves) {
      rungs_ = sparing.rungs_after(moves);
      os::trim_heap();
      return check(judge);
    };
    // The predictions are rough, so each round aims further below the tolerance.
    size_t too_few = 0;
    for (double aim = 0.8 * allowed; agreement.error > job_.tolerance; aim *= 0.85) {
      too_few = sparing.move_count();
      if (!sparing.reduce(aim / agreement.loss)) return agreement;
      agreement = check_after(sparing.move_count());
    }
    // If they have overshot by far, bisection takes back what was needless.
    size_t enough = sparing.move_count();
    while (agreement.loss < 0.6 * allowed && enough > too_few + 1) {
      const size_t middle = (too_few + enough) / 2;
      const Agreement tried = check_after(middle);
      const bool is_met = tried.error <= job_.tolerance;
      (is_met ? enough : too_few) = middle;
      if (is_met) agreement = tried;
    }
    rungs_ = sparing.rungs_after(enough);
    return agreement;
  }

  std::vector<LayerReport> report() const {
    using enum LayerReport::Reason;
    std::vector<LayerReport> all;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      const auto reason = is_out_of_range_[i]           ? kOutOfRange
                          : rungs_[i] > 0               ? kSensitive
                          : ladders_[i].avoids_slowdown ? kSlower
                                                        : kNone;
      all.push_back({layer.name(), std::string(layer.node->op().short_name()), layer.weight_count(),
                     ladders_[i].forms[rungs_[i]], reason});
      if (sensitivities_.empty() || sensitivities_[i].losses.empty()) continue;
      const double loss = sensitivities_[i].losses[0];
      all.back().error = job_.is_language_model() ? loss : std::sqrt(loss);
    }
    for (const Node* node :
         float16_ ? float16_->nodes_out_of_range() : std::vector<const Node*>()) {
      if (std::ranges::count(layers_, node, &Layer::node) == 0)
        all.push_back({node->name, node->op().name, 0, Form::kOriginal, kOutOfRange});
    }
    return all;
  }

  const Job& job_;
  Model model_;
  std::vector<Layer> layers_;
  std::vector<Ladder> ladders_;
  Values judged_;
  WeightCodes codes_;
  std::optional<Float16Plan> float16_;
  /// Holds each layer's place on its ladder.
  std::vector<size_t> rungs_;
  std::vector<bool> is_out_of_range_;
  std::vector<Sensitivity> sensitivities_;
};

}  // namespace

Result quantize(Model model, const Job& job) { return Quantizer(std::move(model), job).run(); }

}  // namespace onward::quantization
