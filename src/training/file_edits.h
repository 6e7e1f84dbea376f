// What training changes in a model's own messages, and how it finds its way among them.
#pragma once

#include "onnx/messages.h"

namespace onward::training {

/// Before IR version 4 each initializer had to be an input too, and none could be fed.
void allow_plain_initializers(onnx::ModelMessage& model);

/// PyTorch writes equal weights, such as fresh norms' ones, as one initializer and Identity nodes.
/// A weight that is really shared has one name.
void untie_equal_weights(onnx::GraphMessage& graph);

void switch_to_evaluation(onnx::ModelMessage& model);
void drop_stop_gradients(onnx::ModelMessage& model);
void remove_inputs(onnx::GraphMessage& graph, const std::set<std::string>& names);

/// Removes the nodes that neither an output nor an assertion needs, and the initializers that only
/// those read. Returns these initializers.
std::vector<onnx::NamedTensor> prune(onnx::ModelMessage& model);

/// Removes an output that is the model's own loss, if that spares it an input, such as the labels.
void drop_own_loss(onnx::ModelMessage& model, std::string_view name);

/// The place of the output with this name. If that is empty, there must be just one.
size_t choose_output(const std::vector<Port>& outputs, std::string_view name);

/// A NodeWriter adds initializers and nodes, under names that the graph does not have yet.
class NodeWriter {
 public:
  /// The nodes' results get names that start with `prefix`.
  NodeWriter(onnx::GraphMessage& graph, std::string prefix);

  std::string fresh(std::string name);
  std::string constant(std::string name, Tensor tensor);
  /// Adds a node at the end, and returns the name of its result.
  std::string node(const std::string& op, Strings inputs, const Attributes& attributes = {},
                   const std::string& result = {});

 private:
  onnx::GraphMessage& graph_;
  std::string prefix_;
  std::set<std::string> taken_;
};

}  // namespace onward::training
