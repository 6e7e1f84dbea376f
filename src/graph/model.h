// A graph with the names and descriptions that a file gives it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>

#include "graph/graph.h"

namespace onward {

/// A file declares a dimension as nothing, a number or a name.
using DeclaredDim = std::variant<std::monostate, int64_t, std::string>;

/// A Port is an input or output of a model.
struct Port {
  std::string name;
  Type type;
  /// For an input, the shape is a promise that each run checks. For an output, it is only a hint.
  std::optional<std::vector<DeclaredDim>> shape = {};
  /// An input that is also an initializer has this, and so need not be fed.
  std::optional<Tensor> default_value = {};
  /// Holds what the file says each axis is for, such as "DATA_BATCH". Few files say.
  Strings denotations = {};

  /// Returns what may be assumed about an input. Each dynamic dimension is a separate unknown: a
  /// shared name proves nothing, since exporters reuse names and runtimes have never enforced them.
  Facts facts() const;
  /// Returns whether a tensor of this shape keeps the promise.
  bool accepts(const Shape& given) const;
  /// Returns text such as "[batch, 3, ?]".
  std::string shape_text() const;
};

/// If an operator lists this attribute, the importer sets it to the element types that the file
/// declares for a node's outputs, with 0 for each that has none.
constexpr const char* kDeclaredTypes = "onward_declared_types";

struct Metadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<int64_t> version;
  int64_t ir_version = 0;
  /// Holds the opsets that the file imports, by domain. The default domain is "".
  std::map<std::string, int64_t> opsets;
  std::map<std::string, std::string> custom;
  /// The file's nodes by operator, subgraphs included, and its initializers.
  std::map<std::string, int64_t> operator_counts;
  int64_t parameter_count = 0;
  int64_t parameter_bytes = 0;
  /// Holds the path of each file of external data that was read, by the name that the model gives
  /// it.
  std::map<std::string, std::string> data_files;
};

struct Model {
  std::unique_ptr<Graph> graph;
  std::vector<Port> inputs;   ///< These are in the order of the graph's inputs.
  std::vector<Port> outputs;  ///< These are in the order of the graph's outputs.
  Metadata metadata = {};

  /// Describes a graph that was built in code, from the names and facts of its values.
  static Model of(std::unique_ptr<Graph> graph);
};

}  // namespace onward
