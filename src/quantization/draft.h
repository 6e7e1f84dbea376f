// Copies of a model, or of a part of it, to change and to run.
#pragma once

#include <unordered_map>

#include "graph/builder.h"
#include "quantization/job.h"

namespace onward::quantization {

/// A Runner runs a model on examples, of whose feeds it takes those that it needs.
class Runner {
 public:
  Runner(Model model, const Job& job);

  /// `given` goes to the inputs that the model has in addition to the original's.
  std::vector<Tensor> operator()(const Example& example, std::span<const Tensor> given = {}) const;

 private:
  const Job* job_;
  Session session_;
};

/// A Draft is a copy that knows which of its parts stands for each of the original's.
class Draft {
 public:
  /// Copies the whole model.
  explicit Draft(const Model& model);
  /// Copies what computes `wanted`. The values that are `given` become inputs, of the rank that the
  /// `samples` have.
  Draft(const Model& model, const Values& wanted, const Values& given = {},
        std::span<const Tensor> samples = {});

  Graph& graph() const { return *model_.graph; }
  Value* operator[](const Value* original) const { return values_.at(original); }
  Node& operator[](const Node* original) const { return *nodes_.at(original); }
  Graph& operator[](const Graph* original) const { return *graphs_.at(original); }
  bool has(const Node* original) const { return nodes_.contains(original); }

  /// Adds an input after those that are given so far.
  Value* add_given(Facts facts);

  /// Each of these uses the draft up. A model keeps the original's outputs, and drops any further
  /// ones. A runner gives all of the graph's.
  Model finish() &&;
  Runner compile(const Job& job) &&;

 private:
  void copy_nodes(const Model& model, FunctionRef<bool(const Node&)> is_needed);
  Value* copy_of(const Value* value);
  void pair_up(const Node& original, Node& copy);

  Model model_;
  size_t given_count_ = 0;
  std::unordered_map<const Value*, Value*> values_ = {{nullptr, nullptr}};
  std::unordered_map<const Node*, Node*> nodes_;
  std::unordered_map<const Graph*, Graph*> graphs_;
};

/// Has all that reads `value` read `wrap(value)` instead. `b` must add nodes before those readers.
void interpose(Builder& b, Value* value, FunctionRef<Value*(Expr)> wrap);

}  // namespace onward::quantization
