#include "training/assertion.h"

#include <algorithm>

#include "base/error.h"
#include "graph/builder.h"
#include "ops/training/training.h"

namespace onward::training {
namespace {

constexpr const char* kAssert = "ai.onward.Assert";

}  // namespace

void define_assertion(OpRegistry& ops) {
  ops.add({.name = kAssert,
           .signature = "bool -> bool",
           .attributes = {"line", "message"},
           .traits = kMacro,
           .decompose = [](Builder& b, const Node& node) -> Values {
             require(node.string("message").find("{}") != std::string::npos,
                     "expected 'message' to have a pair of braces, for the line");
             return {b.op(ops::kRequire,
                          {b(node.input(0)).reshape({}), b.integer(node.integer("line"))},
                          {{"message", node.string("message")}})};
           }});
}

void drop_assertions(onnx::ModelMessage& model) {
  std::set<std::string> needed;
  std::set<std::string> asserted;
  for (const Port& port : model.graph.outputs) needed.insert(port.name);
  std::vector<onnx::NodeMessage> kept;
  std::ranges::reverse(model.graph.nodes);
  for (onnx::NodeMessage& node : model.graph.nodes) {
    const auto gives = [&](const std::set<std::string>& names) {
      return std::ranges::any_of(node.outputs, [&](const std::string& name) {
        return !name.empty() && names.contains(name);
      });
    };
    const bool is_assertion = node.full_op() == kAssert;
    const bool goes = (is_assertion || gives(asserted)) && !gives(needed);
    std::vector<const std::string*> reads;
    node.collect_reads(reads);
    for (const std::string* name : reads) (goes ? asserted : needed).insert(*name);
    if (!goes) kept.push_back(std::move(node));
  }
  model.graph.nodes.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
  const auto is_own = [](const onnx::NodeMessage& node) { return node.domain == "ai.onward"; };
  if (!asserted.empty() && std::ranges::none_of(model.graph.nodes, is_own))
    model.metadata.opsets.erase("ai.onward");
}

}  // namespace onward::training
