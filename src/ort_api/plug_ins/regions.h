// The parts of a graph that a plug-in compiles, each into one node.
#pragma once

#include "base/system/mutex.h"
#include "ort_api/plug_ins/factory.h"
#include "ort_api/plug_ins/kernel_registry.h"
#include "runtime/kernel.h"

namespace onward::ort {

/// A region's node takes its inputs and gives its outputs on the host, since only the plug-in knows
/// the outputs' sizes. It is thread-safe.
class Regions {
 public:
  Regions(Instance instance, const std::string& provider);
  ~Regions();

  /// Returns the private operator of the regions' nodes.
  OpDef definition() const;
  bool is_region(const Node& node) const { return node.is(op_); }

  /// Compiles what the plug-in has asked for, and puts a node in its place. Where a path leaves the
  /// region and comes back, that is cut into several.
  void take(Graph& graph, const OrtEpGraphSupportInfo::Region& wanted, const Metadata& metadata);
  Kernel kernel(const Node& node) const;

 private:
  class Compiled;

  void compile(Graph& graph, std::span<Node* const> nodes, Metadata metadata,
               bool copies_constants);
  const Compiled& compiled(const Node& node) const;

  Instance instance_;
  std::string provider_;
  std::string op_;
  mutable Mutex mutex_;
  std::vector<std::unique_ptr<Compiled>> all_;
};

}  // namespace onward::ort
