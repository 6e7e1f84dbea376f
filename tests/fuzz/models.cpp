// The targets for ONNX's files: models as bytes, models as graphs, and tensors.

#include <protozero/exception.hpp>

#include "graph_mutations.h"
#include "onnx/messages.h"
#include "target.h"
#include "training/gradient_model.h"

namespace onward::fuzz {
namespace {

using Results = std::optional<std::vector<Datum>>;

frontend::Options options_with_data() {
  static const Providers cpu = frontend::Options().session_config().providers;
  frontend::Options options = modest_options();
  options.session.providers = cpu;
  options.load.files["weights.bin"] = Tensor::zeros(DType::kUInt8, {4096}).buffer();
  return options;
}

Datum feed_for(const Port& port, const onnx::GraphMessage& graph) {
  const auto stored = std::ranges::find(graph.initializers, std::string(kFeedPrefix) + port.name,
                                        &onnx::NamedTensor::name);
  Shape shape;
  for (const DeclaredDim& dim : port.shape.value_or(std::vector<DeclaredDim>(2)))
    shape.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : 2);
  const Tensor tensor = stored != graph.initializers.end()
                            ? stored->tensor.owned()
                            : refilled(Tensor::of<int64_t>({1, 0, 2}).cast(port.type.dtype), shape);
  if (port.type.kind == Kind::kSequence) return Datum::Sequence{tensor, tensor};
  if (port.type.kind != Kind::kMap) return tensor;
  return Map{Tensor::of(iota(0, tensor.size())).cast(port.type.key),
             tensor.reshaped({tensor.size()})};
}

void differentiate(Model& model, const SessionConfig& config) {
  Strings inputs;
  for (const Port& port : model.inputs) {
    if (is_float(port.type.dtype)) inputs.push_back(port.name);
  }
  require(!model.outputs.empty(), "it has no output");
  training::add_gradient_outputs(model, model.outputs[0].name, inputs, config);
}

/// `has_fixed_shapes` is cleared if rounding or chance could change an output's shape.
Results run_at(OptimizationLevel level, std::string_view bytes, bool& has_fixed_shapes,
               bool differentiates = false) {
  frontend::Options options = options_with_data();
  options.session.level = level;
  Results results;
  attempt([&] {
    Model model = options.load_model(onnx::Bytes{bytes});
    if (differentiates) differentiate(model, options.session);
    const Session session(std::move(model), options.session);
    for (const Node& node : session.graph().nodes()) {
      has_fixed_shapes &= !node.op().is(kDynamic | kEffect);
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        has_fixed_shapes &= !node.op().signature.decides_shape(i) || node.input(i) == nullptr ||
                            node.input(i)->producer() == nullptr;
      }
    }
    const onnx::ModelMessage file = onnx::read_model(onnx::Bytes{bytes}, options.load_options());
    std::vector<Feed> feeds;
    for (const Port& port : session.inputs()) {
      if (!port.default_value || level == OptimizationLevel::kNone)
        feeds.push_back(
            {port.name, port.default_value ? *port.default_value : feed_for(port, file.graph)});
    }
    results = session.run(feeds, impatient());
  });
  return results;
}

void run_graph(std::string_view bytes) {
  // Most mutants end here, and need not be tried thrice.
  const frontend::Options options = options_with_data();
  Model model = options.load_model(onnx::Bytes{bytes});

  bool has_fixed_shapes = true;
  const Results plain = run_at(OptimizationLevel::kNone, bytes, has_fixed_shapes);
  const Results optimized = run_at(OptimizationLevel::kAll, bytes, has_fixed_shapes);
  for (size_t i = 0; has_fixed_shapes && plain && optimized && i < plain->size(); ++i) {
    if (!(*plain)[i].is_tensor()) continue;
    const Tensor& a = (*plain)[i].tensor();
    const Tensor& b = (*optimized)[i].tensor();
    if (a.dtype() != b.dtype() || a.shape() != b.shape())
      report(text("optimizing turns {} {} into {} {}", a.dtype(), a.shape(), b.dtype(), b.shape()));
  }

  // Each input gets one of the rarer uses, or neither.
  if (plain && bytes.size() % 2 == 1)
    run_at(OptimizationLevel::kAll, bytes, has_fixed_shapes, true);
  if (bytes.size() % 4 != 0) return;
  optimize_model(model, options.session);
  onnx::serialize_model(onnx::export_model(model));
}

void run_model(std::string_view bytes) {
  const frontend::Options options = modest_options();
  const Arena::Scope scope(options.session.memory);
  attempt([&] { onnx::read_metadata(onnx::Bytes{bytes}); });
  attempt([&] {
    const auto summary =
        onnx::summarize_model(scratch_file("model.onnx", bytes), *frontend::builtin_ops());
    for (const Port& port : summary.model.inputs) port.shape_text();
  });
  run_graph(bytes);
}

void run_tensor(std::string_view bytes) {
  const frontend::Options options = modest_options();
  const Arena::Scope scope(options.session.memory);
  scratch_file("weights.bin", std::string(4096, '\1'));
  const auto path = scratch_file("tensor.pb", bytes);
  attempt([&] { onnx::load_tensor(path).tensor.cast(DType::kFloat64); });
  for (const bool is_optional : {false, true}) {
    for (const Kind kind : {Kind::kTensor, Kind::kSequence})
      attempt([&] { onnx::load_value(path, {DType::kFloat32, kind, {}, is_optional}); });
  }
  // The bytes are read from the heap too, since ASan does not know where a mapped file ends.
  onnx::TensorReader reader(
      Tensor::borrow(DType::kUInt8, {std::ssize(bytes)}, bytes.data()).buffer(), {});
  try {
    attempt([&] { reader.read(bytes).tensor.owned(); });
    attempt([&] { reader.read_sparse(bytes); });
  } catch (const protozero::exception&) {
    return;  // The functions above turn these into Errors.
  }
}

}  // namespace

Target graph_target() { return {run_graph, mutate_graph, chain_graphs}; }
Target model_target() { return {run_model}; }
Target tensor_target() { return {run_tensor}; }

}  // namespace onward::fuzz
