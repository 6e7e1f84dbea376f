#include "training/survey.h"

#include "base/numbers/convert.h"
#include "training/file_edits.h"
#include "training/head.h"
#include "training/weights.h"

namespace onward::training {
namespace {

/// Fresh weights are independent draws from one distribution, whose tails are at most a normal
/// one's. Training makes some rows larger than others, and the tails heavier. The result is empty
/// if too many rows are all zeros.
std::optional<bool> shows_training(const Tensor& tensor) {
  constexpr int64_t kRows = 128;
  constexpr int64_t kLength = 1024;
  const int64_t stride = product(tensor.shape(), 1);
  const int64_t length = std::min(stride, kLength);
  const int64_t sampled = std::min(tensor.shape()[0], kRows);
  const double share = 1 / static_cast<double>(length);
  std::vector<float> row(length);
  double rows = 0;
  double powers = 0;
  double squared_powers = 0;
  double fourths = 0;
  for (int64_t i = 0; i < sampled; ++i) {
    double power = 0;
    convert(tensor.dtype(), tensor.part(i * tensor.shape()[0] / sampled * stride, {length}).bytes(),
            DType::kFloat32, row.data(), length);
    for (const double x : row) {
      power += x * x * share;
      fourths += x * x * x * x * share;
    }
    rows += power > 0 ? 1 : 0;
    powers += power;
    squared_powers += power * power;
  }
  if (rows < 32) return std::nullopt;
  const double kurtosis = fourths * rows / (powers * powers);
  const double spread = squared_powers * rows / (powers * powers) - 1;
  return kurtosis > 3.3 || spread > 2 * (kurtosis - 1) / static_cast<double>(length) + 1e-6;
}

int64_t count_weights(const Value& constant) {
  return can_be_weight(constant.dtype()) ? constant.constant()->size() : count_quantized(constant);
}

}  // namespace

/// Matrices from all over the model have a vote, and nobody quantizes fresh weights.
bool looks_pretrained(const Values& constants) {
  constexpr size_t kMostVoters = 48;
  constexpr int64_t kLeastSize = 4096;
  Values matrices;
  std::ranges::copy_if(constants, std::back_inserter(matrices), [](const Value* value) {
    const Tensor& tensor = *value->constant();
    return count_weights(*value) >= kLeastSize &&
           (!can_be_weight(value->dtype()) || (tensor.rank() >= 2 && tensor.shape()[0] >= 32));
  });
  const size_t voters = std::min(matrices.size(), kMostVoters);
  int votes = 0;
  for (size_t i = 0; i < voters; ++i) {
    const Value& value = *matrices[i * matrices.size() / voters];
    const std::optional<bool> vote =
        can_be_weight(value.dtype()) ? shows_training(*value.constant()) : true;
    if (vote) votes += *vote ? 1 : -1;
  }
  return votes > 0;
}

/// Larger models need lower rates. These are in the middle of the ranges that MiniLM, BERT and
/// BERT-large are fine-tuned with, and an adapter's is about ten times as high.
double default_rate(const Values& constants, const Settings& settings) {
  using enum OptimizerSettings::Kind;
  const bool is_adam = settings.optimizer.kind == kAdam || settings.optimizer.kind == kAdamW;
  if (!is_adam || !looks_pretrained(constants)) return kUsualRate;
  int64_t count = 0;
  for (const Value* value : constants) count += count_weights(*value);
  if (settings.lora || count < 1'000'000) return 5e-4;
  return count < 50'000'000 ? 1e-4 : count < 200'000'000 ? 5e-5 : 2e-5;
}

Survey survey(const onnx::Source& source, const onnx::LoadOptions& options,
              std::string_view output) {
  onnx::ModelMessage message = onnx::read_model(source, options);
  const size_t chosen = choose_output(message.graph.outputs, output);
  const auto own = std::ssize(message.graph.outputs);
  std::set<std::string> names;
  for (const onnx::NamedTensor& each : message.graph.initializers) {
    if (names.insert(each.name).second) message.graph.outputs.push_back({each.name});
  }
  remove_inputs(message.graph, names);
  const Model model = onnx::import_model(message, source, options.ops);
  const Values& values = model.graph->outputs();
  const std::optional<LastLayer> layer = find_last_layer(message.graph, *values[chosen]);
  return {looks_pretrained({values.begin() + own, values.end()}), layer ? layer->classes : 0};
}

}  // namespace onward::training
