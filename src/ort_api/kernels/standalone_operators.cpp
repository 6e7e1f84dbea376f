// Operators that a custom kernel calls by themselves. Each is a session of one node.

#include "base/system/mutex.h"
#include "frontend/inference_session.h"
#include "onnx/messages.h"
#include "ort_api/kernels/kernel_context.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {

struct OrtOp {
 public:
  OrtOp(onnx::NodeMessage node, int opset, Logger logger)
      : node_(std::move(node)), opset_(opset), logger_(std::move(logger)) {}

  /// An absent operand is null. The outputs are the caller's tensors.
  void invoke(std::span<const OrtValue* const> inputs, std::span<OrtValue* const> outputs,
              int threads) const {
    require(inputs.size() == node_.inputs.size() && outputs.size() == node_.outputs.size(),
            "expected the {} inputs and {} outputs that {} was created with, got {} and {}",
            node_.inputs.size(), node_.outputs.size(), node_.op, inputs.size(), outputs.size());
    frontend::Request request;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != nullptr) request.feeds.push_back({node_.inputs[i], inputs[i]->datum()});
    }
    const std::vector<Datum> results = session_for(inputs, threads).run(request);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) continue;
      if (const Tensor* target = outputs[i]->as_target()) {
        target->copy_from(results[i].tensor());
      } else {
        *outputs[i] = OrtValue(results[i]);
      }
    }
  }

 private:
  /// The inputs' types and ranks are known only in a call, so each set of them has a session.
  frontend::InferenceSession session_for(std::span<const OrtValue* const> inputs,
                                         int threads) const {
    onnx::ModelMessage model = {.metadata = {.ir_version = 8, .opsets = {{node_.domain, opset_}}}};
    onnx::NodeMessage& node = model.graph.nodes.emplace_back(node_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr) {
        node.inputs[i].clear();
        continue;
      }
      Port& port = model.graph.inputs.emplace_back(Port{node.inputs[i], inputs[i]->type()});
      if (port.type.is_tensor()) port.shape.emplace(inputs[i]->shape().size());
    }
    for (const std::string& name : node.outputs) model.graph.outputs.push_back({name});
    std::string bytes = onnx::serialize_model(model);
    {
      const std::lock_guard lock(mutex_);
      if (const auto known = sessions_.find(bytes); known != sessions_.end()) return known->second;
    }
    frontend::Options options;
    options.session.logger = logger_;
    options.set_threads(threads);
    const frontend::InferenceSession session(onnx::Bytes{bytes}, options);
    const std::lock_guard lock(mutex_);
    return sessions_.emplace(std::move(bytes), session).first->second;
  }

  onnx::NodeMessage node_;
  int opset_;
  Logger logger_;
  mutable Mutex mutex_;
  mutable std::map<std::string, frontend::InferenceSession> sessions_;
};

namespace {

size_t given_count(int count, std::string_view what) {
  require(count >= 0, "expected 0 or more {}, got {}", what, count);
  return count;
}

Strings numbered_names(std::string_view what, int count) {
  Strings names(given_count(count, what));
  for (size_t i = 0; i < names.size(); ++i) names[i] = text("{}_{}", what, i);
  return names;
}

}  // namespace

void serve_standalone_operators() {
  serve<&OrtApi::CreateOp>(
      [](const OrtKernelInfo& info, const std::string& op, const std::string& domain, int opset,
         const char**, const ONNXTensorElementDataType*, int, const OrtOpAttr* const* attributes,
         int attribute_count, int input_count, int output_count, OrtOp*& out) {
        onnx::NodeMessage node = {.op = op,
                                  .domain = onnx::domain_name(domain),
                                  .inputs = numbered_names("inputs", input_count),
                                  .outputs = numbered_names("outputs", output_count)};
        require(frontend::builtin_ops()->find(node.full_op()) != nullptr, "there is no operator {}",
                node.full_op());
        for (const OrtOpAttr* attribute :
             all_given(attributes, given_count(attribute_count, "attributes"), "attributes"))
          node.attributes.push_back({*attribute});
        out = new OrtOp(std::move(node), opset, info.host.logger);
      });
  serve<&OrtApi::InvokeOp>([](const OrtKernelContext& context, const OrtOp& op,
                              const OrtValue* const* inputs, int input_count,
                              OrtValue* const* outputs, int output_count) {
    op.invoke(given(inputs, given_count(input_count, "inputs"), "inputs"),
              given(outputs, given_count(output_count, "outputs"), "outputs"),
              context.run.environment().threads());
  });
  serve<&OrtApi::ReleaseOp>([](OrtOp* op) { delete op; });
}

}  // namespace onward::ort
