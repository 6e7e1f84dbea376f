// A graph with the names and descriptions that a file gives it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>

#include "graph/graph.h"

namespace onward {

/// A dimension as a file declares it: nothing, a number or a name.
using DeclaredDim = std::variant<std::monostate, int64_t, std::string>;

/// An input or output of a model.
struct Port {
  std::string name;
  Type type;
  /// A promise for an input, which each run checks; a hint for an output.
  std::optional<std::vector<DeclaredDim>> shape = {};
  /// For an input that is also an initializer, and so need not be fed.
  std::optional<Tensor> default_value = {};
  /// What the file says each axis is for, such as "DATA_BATCH". Few files say.
  Strings denotations = {};

  /// What may be assumed about an input. Each open dimension is a separate unknown: a shared name
  /// proves nothing, since exporters reuse names and runtimes have never enforced them.
  Facts facts() const;
  /// Whether a tensor of this shape keeps the promise.
  bool accepts(const Shape& given) const;
  /// "[batch, 3, ?]"
  std::string shape_text() const;
};

struct Metadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
  int64_t ir_version = 0;
  /// As the file imports them, by domain. The default domain is "".
  std::map<std::string, int64_t> opsets;
  std::map<std::string, std::string> custom;
  /// The file's nodes by operator, subgraphs included, and its initializers.
  std::map<std::string, int64_t> operator_counts;
  int64_t parameter_count = 0;
  int64_t parameter_bytes = 0;
  /// The path of each file of external data that was read, by the name that the model gives it.
  std::map<std::string, std::string> data_files;
};

struct Model {
  std::unique_ptr<Graph> graph;
  std::vector<Port> inputs;   ///< In the order of the graph's.
  std::vector<Port> outputs;  ///< Likewise.
  Metadata metadata = {};

  /// Describes a graph that was built in code, from the names and facts of its values.
  static Model of(std::unique_ptr<Graph> graph);
};

}  // namespace onward
