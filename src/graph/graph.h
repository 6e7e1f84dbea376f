// The intermediate representation: a graph in single-assignment form, with its nodes in an order in
// which they can run.
#pragma once

#include <deque>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "graph/op.h"

namespace onward {

class Graph;

struct Use {
  Node* node;
  int input;
};

/// A Value is a graph's input, a constant, or a node's output.
class Value {
 public:
  /// The name is only for people. It may be empty, or shared with another value.
  std::string name;
  Facts facts;

  /// Returns null for an input or a constant.
  Node* producer() const { return producer_; }
  /// Returns the producer, if it is an `op` and this is its first output.
  Node* produced_by(std::string_view op) const;

  const std::vector<Use>& uses() const { return uses_; }
  bool is_graph_output() const { return output_uses_ > 0; }
  bool is_used() const { return !uses_.empty() || is_graph_output(); }
  /// Returns whether one input of one node reads it, and nothing else does.
  bool has_one_use() const { return uses_.size() == 1 && !is_graph_output(); }

  DType dtype() const { return facts.type.dtype; }
  /// Returns -1 if the rank is unknown.
  int64_t rank() const { return facts.shape ? std::ssize(*facts.shape) : -1; }
  /// Throws UnknownRank if the rank is unknown.
  const Dims& shape() const;
  /// Negative axes count from the end. The result is unknown if the rank is.
  Dim dim(int64_t axis) const;
  const Tensor* constant() const { return facts.constant ? &*facts.constant : nullptr; }
  /// Returns the number, if this is a constant with one numeric element.
  std::optional<double> scalar() const;

 private:
  friend class Graph;

  Node* producer_ = nullptr;
  std::vector<Use> uses_;
  int output_uses_ = 0;
};

struct Subgraph {
  std::string name;  ///< ONNX's attribute name, such as "then_branch".
  std::unique_ptr<Graph> graph;
};

class Node {
 public:
  Node(const OpDef& op, Attributes attributes);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  std::string name;
  /// A subgraph reads nothing from outside itself. What it needs is *captured*: passed as the last
  /// `capture_count` inputs of the node, and received as the last inputs of each of its subgraphs.
  std::vector<Subgraph> subgraphs;
  int capture_count = 0;
  /// This is the index of its provider in the session's list, once the graph is partitioned.
  int provider = -1;
  /// This is not 0 for a node that repeats earlier work on purpose. Nodes that differ in it never
  /// merge.
  int replica = 0;

  const OpDef& op() const { return *op_; }
  bool is(std::string_view op) const { return op_->name == op; }
  /// Returns whether it, or a node in its subgraphs, is an effect.
  bool has_effect() const;
  /// Returns text such as "Conv node 'stem'".
  std::string describe() const;

  /// An absent optional input is null.
  const Values& inputs() const { return inputs_; }
  Value* input(size_t i) const { return i < inputs_.size() ? inputs_[i] : nullptr; }
  const Values& outputs() const { return outputs_; }
  Value* output(size_t i = 0) const { return outputs_[i]; }
  Graph& subgraph(std::string_view name) const;

  /// Returns the attributes that differ from their defaults, in order of name.
  const Attributes& attributes() const { return attributes_; }
  /// Returns whether the attribute was given, or has a default.
  bool has(std::string_view attribute) const;
  // These throw if the attribute has another type. An absent list is empty; other absent attributes
  // throw.
  int64_t integer(std::string_view attribute) const;
  bool flag(std::string_view attribute) const { return integer(attribute) != 0; }
  DType dtype(std::string_view attribute) const { return dtype_from_onnx(integer(attribute)); }
  float real(std::string_view attribute) const;
  const std::string& string(std::string_view attribute) const;
  const Ints& ints(std::string_view attribute) const;
  const Floats& floats(std::string_view attribute) const;
  const Strings& strings(std::string_view attribute) const;
  const Tensor& tensor(std::string_view attribute) const;
  const Type& type(std::string_view attribute) const;
  /// Returns the index of a string attribute among `options`. Throws if it is none of them.
  int choice(std::string_view attribute, std::initializer_list<std::string_view> options) const;

 private:
  friend class Graph;

  const Attribute* find(std::string_view attribute) const;
  template <class T>
  const T& get(std::string_view attribute, std::string_view type_name) const;

  const OpDef* op_;
  Attributes attributes_;
  Values inputs_;
  std::vector<size_t> use_slots_;  ///< Says where each input's `uses` lists this node.
  Values outputs_;
  std::list<Node>::iterator position_;
};

class Graph {
 public:
  explicit Graph(std::shared_ptr<const OpRegistry> ops, bool nested = false)
      : ops_(std::move(ops)), nested_(nested) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  const std::shared_ptr<const OpRegistry>& ops() const { return ops_; }
  /// `ops` must extend the current registry.
  void extend_ops(std::shared_ptr<const OpRegistry> ops) { ops_ = std::move(ops); }
  /// A subgraph may never run, so what is wrong with its shapes is reported only if it does.
  bool is_nested() const { return nested_; }

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  /// These return null at either end.
  Node* first() { return nodes_.empty() ? nullptr : &nodes_.front(); }
  Node* next(const Node& node);
  Node* previous(const Node& node);

  Value* add_input(std::string name, Facts facts);
  Value* add_constant(Tensor tensor, std::string name = {});
  void add_output(Value* value);
  /// Puts a node before `before`, or last if that is null. Its outputs have no facts yet; a Builder
  /// adds those too.
  Node& insert(Node* before, const OpDef& op, const Values& inputs, Attributes attributes,
               size_t output_count);

  void set_outputs(const Values& values);
  void move_output_last(size_t i);

  /// Makes a constant or an input the last input, or an input a constant. Facts that followed from
  /// the old state remain until `infer` is called.
  void make_input(Value* value);
  void make_constant(Value* input, Tensor tensor);
  /// The input must be unused.
  void remove_input(size_t i);
  /// Returns null if the graph has no constant of that name.
  Value* find_constant(std::string_view name);

  void set_input(Node& node, size_t i, Value* value);
  void remove_input(Node& node, size_t i);
  void replace_uses(Value* old_value, Value* new_value);

  /// Erases a node whose outputs are unused, and then those that only it needed. Constants that
  /// fall out of use let go of their memory. `before_erasing` hears of each node.
  void erase(Node& node, FunctionRef<void(const Node&)> before_erasing);
  /// Erases just this node, whose outputs are unused.
  void discard(Node& node);
  /// Erases all that no output or effect needs.
  void erase_dead_nodes();

  /// Copies the constants that are views of someone else's memory, here and in subgraphs.
  void own_constants();

  /// Calls `visit` on this graph and then on each graph nested in it.
  void for_each_graph(FunctionRef<void(Graph&)> visit);

 private:
  static void link(Node& node, size_t i, Value* value);
  static void unlink(Node& node, size_t i);

  std::shared_ptr<const OpRegistry> ops_;
  bool nested_;
  std::deque<Value> values_;  ///< It never shrinks, so a pointer to a value never dangles.
  std::list<Node> nodes_;
  Values inputs_;
  Values outputs_;
};

}  // namespace onward
