// How one node's gradient is written.
#pragma once

#include <map>

#include "ops/decomposition.h"

namespace onward::training {

class Tape;

/// A Backward is what a rule sees: a node, and the gradients of its outputs. The builder adds nodes
/// last.
class Backward {
 public:
  Backward(Tape& tape, Builder& b, Node& node) : b(b), node(node), tape_(tape) {}

  Builder& b;
  Node& node;

  Expr x(size_t i = 0) const { return b(node.input(i)); }
  Expr y(size_t i = 0) const { return b(node.output(i)); }
  bool has_dy(size_t i) const;
  /// Returns the gradient of output `i`, or zeros if it has none.
  Expr dy(size_t i = 0) const;

  bool wants(size_t i) const;
  /// Adds to the gradient of input `i`. What is not wanted is dropped, and never computed.
  void give(size_t i, Value* gradient) const { give_to(node.input(i), gradient); }
  /// Adds to it likewise, from a gradient that has the shape of output 0, to which the input was
  /// broadcast.
  void give_summed(size_t i, Expr gradient) const;
  /// Adds to the gradient of any value, for a rule that also covers the nodes between that value
  /// and this node.
  void give_to(const Value* value, Value* gradient) const;

  /// Prefer this to `dims`, which would keep the value from being fused away.
  Expr shape_of(Value* value) const;
  Expr zeros_like(Value* value) const;
  /// Undoes the broadcast of `target` to the shape `from`, which `gradient` has.
  Expr sum_to(Expr gradient, const std::optional<Dims>& from, Value* target) const;

  /// Differentiates within a subgraph that the rule is building. No result is null.
  Values differentiate(Graph& inner, const Values& ys, const Values& dys, const Values& xs) const;

 private:
  Tape& tape_;
};

struct Gradient {
  /// Says whether a gradient passes through a value.
  using OnPath = FunctionRef<bool(const Value*)>;

  std::function<void(const Backward&)> rule = {};
  /// A node that the rule does not accept is expanded, if it can be.
  std::function<bool(const Node&, OnPath)> accepts = {};
  /// If this is set, it is used in place of the operator's decomposition.
  std::function<Values(Builder&, const Node&)> expand = {};
  /// This many inputs, from the first, can have a gradient. It is 0 where the gradient is zero
  /// throughout.
  size_t inputs = SIZE_MAX;
  /// Its integer outputs stand for floats. A gradient must not vanish there unnoticed.
  bool quantizes = false;
};

/// Rules are found by operator. A composite that has none is differentiated through its
/// decomposition.
using Gradients = std::map<std::string, Gradient, std::less<>>;

// Each family has a folder here, which adds its rules.

void add_attention_gradients(Gradients& gradients);
void add_control_gradients(Gradients& gradients);
void add_convolution_gradients(Gradients& gradients);
void add_elementwise_gradients(Gradients& gradients);
void add_indexing_gradients(Gradients& gradients);
void add_linear_gradients(Gradients& gradients);
void add_normalization_gradients(Gradients& gradients);
void add_pooling_gradients(Gradients& gradients);
void add_quantized_gradients(Gradients& gradients);
void add_recurrent_gradients(Gradients& gradients);
void add_reduction_gradients(Gradients& gradients);
void add_resize_gradients(Gradients& gradients);
void add_sampling_gradients(Gradients& gradients);
void add_shape_gradients(Gradients& gradients);
void add_signal_gradients(Gradients& gradients);
void add_training_gradients(Gradients& gradients);

// Several families share what follows.

/// Returns `x` where the condition holds, and zero elsewhere.
inline Expr only_where(Value* condition, Expr x) {
  return x.builder().where(condition, x, x.like(0));
}

/// Returns 1 where the two are equal, and 0 elsewhere, in their type.
inline Expr matches(Expr a, Expr b) { return a.with("Equal", b).cast(a->dtype()); }

/// Factors holds a product's factors, with its zeros taken out, so that it can be divided by any of
/// them.
struct Factors {
  explicit Factors(Expr x) : zeros(matches(x, x.like(0))), rest(x + zeros) {}

  /// Returns, for each factor, the product of the others, from that of all `rest` and the sum of
  /// `zeros`.
  Expr others(Expr product, Expr zero_count) const {
    return only_where(zero_count.with("Equal", zeros), product / rest);
  }

  Expr zeros;
  Expr rest;
};

/// Serves a node that only copies elements of input 0. It sends each gradient back to where its
/// element came from, by running the node on their indices. `inputs` are the node's, or stand in
/// for them.
void give_by_index(const Backward& g, Values inputs);

}  // namespace onward::training
