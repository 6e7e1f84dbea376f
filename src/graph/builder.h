// Adding nodes to a graph, with their facts.
#pragma once

#include "graph/graph.h"

namespace onward {

class Builder;

/// An Expr is a value that remembers its builder, so that nodes can be written as arithmetic. A
/// plain number in such an expression takes the type of the other operand.
class Expr {
 public:
  Expr(Builder& builder, Value* value) : builder_(&builder), value_(value) {}

  operator Value*() const { return value_; }
  Value* operator->() const { return value_; }
  Builder& builder() const { return *builder_; }

  /// Returns a scalar of this value's type.
  Expr like(double number) const;
  /// Applies a unary operator.
  Expr then(std::string_view op, Attributes attributes = {}) const;
  /// Applies a binary operator, with this on the left.
  Expr with(std::string_view op, Value* right) const;

  // Each of these adds nothing if it would change nothing.
  Expr cast(DType dtype) const;
  Expr transpose(const Ints& permutation) const;
  Expr unsqueeze(const Ints& axes) const;
  Expr squeeze(const Ints& axes) const;

  /// Works as Reshape does: 0 keeps a dimension and -1 takes what is left.
  Expr reshape(const Ints& shape) const;
  /// Reshapes to exactly the shape that the vector `shape` holds.
  Expr reshape_to(Value* shape) const;
  Expr slice(int64_t axis, int64_t begin, int64_t end) const;
  /// `op` is ReduceSum or one of its kin.
  Expr reduce(std::string_view op, const Ints& axes, bool keep_dims = true) const;
  /// Returns dimensions `begin` to `end`, as a vector.
  Expr dims(int64_t begin = 0, int64_t end = INT64_MAX) const;
  /// Returns one dimension, as a vector of one element.
  Expr dim(int64_t axis) const { return dims(axis, axis == -1 ? INT64_MAX : axis + 1); }

  friend Expr operator+(Expr a, Expr b) { return a.with("Add", b); }
  friend Expr operator-(Expr a, Expr b) { return a.with("Sub", b); }
  friend Expr operator*(Expr a, Expr b) { return a.with("Mul", b); }
  friend Expr operator/(Expr a, Expr b) { return a.with("Div", b); }
  friend Expr operator+(Expr a, double b) { return a + a.like(b); }
  friend Expr operator-(Expr a, double b) { return a - a.like(b); }
  friend Expr operator*(Expr a, double b) { return a * a.like(b); }
  friend Expr operator/(Expr a, double b) { return a / a.like(b); }
  friend Expr operator+(double a, Expr b) { return b.like(a) + b; }
  friend Expr operator-(double a, Expr b) { return b.like(a) - b; }
  friend Expr operator*(double a, Expr b) { return b.like(a) * b; }
  friend Expr operator/(double a, Expr b) { return b.like(a) / b; }

 private:
  Builder* builder_;
  Value* value_;
};

class Builder {
 public:
  /// New nodes go before `before`, and take its name and provider. If it is null they go last.
  explicit Builder(Graph& graph, Node* before = nullptr) : graph_(&graph), before_(before) {}

  /// Gives new nodes this name instead. It must outlive the builder.
  void name_nodes(std::string_view name) { name_ = name; }

  Graph& graph() const { return *graph_; }
  Expr operator()(Value* value) { return {*this, value}; }

  /// Adds a node with one output.
  Expr op(std::string_view op, const Values& inputs, Attributes attributes = {});
  /// Adds a node with any number of outputs, and returns them.
  Values node(std::string_view op, const Values& inputs, Attributes attributes, size_t output_count,
              std::vector<Subgraph> subgraphs = {}, int capture_count = 0);
  /// Adds a copy of `node`, which may belong to another graph, with other inputs.
  Node& copy(const Node& node, const Values& inputs);
  /// Adds a copy of the nodes of `body`, fed from `inputs`, and returns its outputs.
  Values inline_graph(const Graph& body, const Values& inputs);

  Expr constant(Tensor tensor) { return {*this, graph_->add_constant(std::move(tensor))}; }
  Expr scalar(DType dtype, double number) { return constant(Tensor::scalar(number).cast(dtype)); }
  /// Returns an int64 scalar.
  Expr integer(int64_t number) { return constant(Tensor::scalar(number)); }
  /// Returns an int64 vector.
  Expr ints(const Ints& numbers) { return constant(Tensor::of(numbers)); }
  Expr concat(const Values& parts, int64_t axis = 0) {
    return op("Concat", parts, {{"axis", axis}});
  }
  Expr where(Value* condition, Value* x, Value* y) { return op("Where", {condition, x, y}); }

 private:
  Node& insert(const OpDef& op, const Values& inputs, Attributes attributes, size_t output_count);

  Graph* graph_;
  Node* before_;
  std::string_view name_;
};

/// Builds a macro's decomposition before it, and returns the results. There are none if it has to
/// be deferred; see kMacro.
std::optional<Values> expand_macro(Graph& graph, Node& macro);

/// Returns a deep copy, whose constants share their storage with the original's.
std::unique_ptr<Graph> clone(const Graph& graph);

}  // namespace onward
