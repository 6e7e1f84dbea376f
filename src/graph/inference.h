// Working out the facts about a node's outputs from those about its inputs.
#pragma once

#include <span>

#include "base/error.h"
#include "graph/graph.h"

namespace onward {

/// An Inference is what an operator's definition sees of a node, and where it writes its results.
class Inference {
 public:
  Inference(const Node& node, std::span<const Facts* const> inputs, std::span<Facts> outputs)
      : node(node), inputs_(inputs), outputs_(outputs) {}

  const Node& node;

  size_t input_count() const { return inputs_.size(); }
  bool has(size_t i) const { return i < inputs_.size() && inputs_[i] != nullptr; }
  const Facts& in(size_t i) const { return *inputs_[i]; }
  DType dtype(size_t i) const { return in(i).type.dtype; }
  /// Within `OpDef::shapes` every input has one, unless the operator is marked kAnyRank.
  const Dims& shape(size_t i) const { return in(i).shape.value(); }
  int64_t rank(size_t i) const { return std::ssize(shape(i)); }

  /// Returns the input's contents, or null if they are unknown. Those of every input marked `#` are
  /// known before a kernel is prepared.
  const Tensor* constant(size_t i) const { return in(i).constant ? &*in(i).constant : nullptr; }
  /// Returns the contents of an integer input, if they are known as numbers.
  std::optional<Ints> ints(size_t i) const;
  /// Returns the contents of an integer input, if they are known at least as symbols.
  std::optional<Dims> elements(size_t i) const;
  /// Returns how many elements the input has, if that is known.
  std::optional<int64_t> size(size_t i) const;

  /// Throws unless the input has that rank. `role` names it in the message.
  void require_rank(size_t i, int64_t rank, std::string_view role) const;
  /// Throws unless the input can have that shape.
  void require_shape(size_t i, const Dims& shape, std::string_view role) const;

  size_t output_count() const { return outputs_.size(); }
  Facts& out(size_t i = 0) const { return outputs_[i]; }
  /// Does nothing if the node lacks that output.
  void set_shape(Dims shape, size_t i = 0) const;

 private:
  std::span<const Facts* const> inputs_;
  std::span<Facts> outputs_;
};

/// Returns one dimension for two that must be equal. Throws if they cannot be; `what` names them.
Dim unify(const Dim& a, const Dim& b, std::string_view what);

/// Recomputes the facts about a node's outputs, or about every node's.
void infer(const Graph& graph, Node& node);
void infer(Graph& graph);

}  // namespace onward
