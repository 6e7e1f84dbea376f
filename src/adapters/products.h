// A graph's products with stored matrices, and the PyTorch modules that they were exported from.
#pragma once

#include "graph/builder.h"

namespace onward::adapters {

struct Module {
  /// It is a path such as "model.layers.0.self_attn.q_proj", as far as the file's names tell.
  std::string name;
  /// The module makes `outputs` of its product's columns, from `first` on.
  int64_t first;
  int64_t outputs;
};

/// A Product is a node that multiplies its first input by a stored matrix.
struct Product {
  Node* node;
  /// These are the matrices of its modules, or one matrix for all of them, or its codes.
  Values weights;
  /// Says whether they have a column, and not a row, for each output.
  bool is_transposed = false;
  bool is_quantized = false;
  /// Says whether it makes one of the graph's outputs, but for a bias, a scale or an activation.
  bool is_last = false;
  int64_t inputs = 0;
  std::vector<Module> modules = {};

  int64_t outputs() const { return modules.back().first + modules.back().outputs; }
};

/// Finds those of the main graph. A stored matrix is a constant, or an input that `is_weight`. In a
/// language model, the modules get the names that transformers has for them.
std::vector<Product> find_products(Graph& graph, bool is_language_model,
                                   FunctionRef<bool(const Value&)> is_weight);

/// Returns the module that a weight belongs to, for a weight whose own name does not say. That
/// follows from the bias that is added to its product, or else from its node's name. The result is
/// empty if neither tells.
std::string module_around(const Value& weight);

/// Returns the stored vector that is added to the first product that reads this weight, or null.
const Value* bias_of(const Value& weight);

/// Adds `change(x)` to the product's result, where x is its input in float32.
void add_to_result(Graph& graph, const Product& product, FunctionRef<Expr(Expr)> change);

}  // namespace onward::adapters
