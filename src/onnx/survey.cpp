#include "onnx/survey.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/memory/packed_bits.h"
#include "onnx/upgrade.h"

namespace onward::onnx {
namespace {

class Survey {
 public:
  Survey(ModelMessage& model, const OpRegistry& ops) : model_(model), ops_(ops) {
    visit(model.graph, model.metadata.opsets);
    while (!functions_to_visit_.empty()) {
      const FunctionMessage& function = *functions_to_visit_.back();
      functions_to_visit_.pop_back();
      visit(function.nodes, function.opsets);
    }
  }

  Strings report() const {
    constexpr size_t kShown = 3;
    Strings lines;
    for (auto [op, nodes] : missing_) {
      const size_t count = nodes.size();
      nodes.resize(std::min(count, kShown));
      if (count > kShown) nodes.push_back(text("and {} more", count - kShown));
      lines.push_back(text("{}: {} {}", op, count == 1 ? "node" : "nodes", join(nodes)));
    }
    return lines;
  }

 private:
  void visit(const GraphMessage& graph, const Opsets& opsets) {
    for (const auto& [name, tensor] : graph.initializers) {
      model_.metadata.parameter_count += tensor.size();
      model_.metadata.parameter_bytes +=
          static_cast<int64_t>(packed_size(tensor.dtype(), tensor.size()));
    }
    visit(graph.nodes, opsets);
  }

  void visit(const std::vector<NodeMessage>& nodes, const Opsets& opsets) {
    for (const NodeMessage& node : nodes) {
      const std::string op = node.full_op();
      ++model_.metadata.operator_counts[op];
      for (const AttributeMessage& attribute : node.attributes) {
        if (attribute.graph) visit(*attribute.graph, opsets);
      }
      if (is_built_in(node, ops_)) continue;
      if (const auto it = model_.functions.find(node.function_key());
          it != model_.functions.end()) {
        if (seen_.insert(&it->second).second) functions_to_visit_.push_back(&it->second);
        continue;
      }
      const auto opset = opsets.find(node.domain);
      const std::string version =
          opset == opsets.end() ? "no opset" : text("opset {}", opset->second);
      missing_[text("{} ({})", op, version)].push_back(text("'{}'", node.label()));
    }
  }

  ModelMessage& model_;
  const OpRegistry& ops_;
  std::set<const FunctionMessage*> seen_;
  std::vector<const FunctionMessage*> functions_to_visit_;
  std::map<std::string, Strings> missing_;
};

}  // namespace

bool is_built_in(const NodeMessage& node, const OpRegistry& ops) {
  // Private operators trust their inputs, so no file may name them.
  const std::string op = node.full_op();
  return !op.starts_with("onward.") && (ops.find(op) != nullptr || is_replaced_on_import(op));
}

Strings survey(ModelMessage& model, const OpRegistry& ops) { return Survey(model, ops).report(); }

std::string_view remedy_for_missing_operators(const Metadata& model) {
  const auto is_for_one_machine = [](const auto& entry) {
    const std::string& op = entry.first;
    return op.starts_with("com.microsoft.nchwc.") || op.starts_with("com.ms.internal.") ||
           op == "com.microsoft.EPContext" || op == "MemcpyFromHost" || op == "MemcpyToHost";
  };
  if (std::ranges::any_of(model.operator_counts, is_for_one_machine)) {
    return "onnxruntime has optimized this file for the machine that saved it. Load the original "
           "model instead, which Onward optimizes as it loads.";
  }
  return "Export the model without them, register your own, or use a newer version of Onward.";
}

}  // namespace onward::onnx
