// On which device each value of a partitioned graph is read, and made.
#pragma once

#include <unordered_map>

#include "runtime/run.h"

namespace onward {

/// Links a graph's input to the output that replaces it after each run, if one does.
struct VariableLink {
  size_t input;
  std::optional<size_t> output;
};

/// A Boundary names the devices on which a graph, or a node with subgraphs, takes its inputs and
/// gives its outputs.
struct Boundary {
  std::vector<int> inputs;
  /// An output without a device is left where it is made.
  std::vector<std::optional<int>> outputs;
  std::vector<VariableLink> variables = {};
};

class Locator {
 public:
  explicit Locator(const Environment& environment) : environment_(environment) {}

  /// An input is taken where it is read, and an output given where it is made. A variable lives
  /// where it is updated. A nested graph that is no node's subgraph has them all on the host.
  Boundary boundary_of(const Graph& graph, std::span<const VariableLink> variables);
  /// Returns the boundary of one of an If's or a Loop's subgraphs. A Loop's values stay on the
  /// device that makes them, and only its condition comes to the host.
  Boundary boundary_of(const Node& node, const Graph& subgraph);

  /// Returns the device that runs the node. That is the host for control flow.
  int device_of(const Node& node) const;
  int device_of(const Use& use);
  int device_of_output(const Node& node, size_t i);

 private:
  /// Returns the one device that reads the value's contents, also through views. That is the host
  /// if several do, and none if nothing does.
  std::optional<int> reading_device(const Value& value);
  /// Returns none for an input, a constant, and views of those.
  std::optional<int> writing_device(const Value& value);
  const Boundary& boundary_of(const Node& node);
  Boundary boundary_of_if(const Node& node);
  Boundary boundary_of_loop(const Node& node);

  const Environment& environment_;
  std::unordered_map<const Node*, Boundary> boundaries_;
};

}  // namespace onward
