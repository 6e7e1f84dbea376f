// The kernels that a plug-in has for single nodes, and which nodes it asks for.
#pragma once

#include <climits>
#include <set>

#include "ort_api/plug_ins/graph_view.h"

namespace onward::ort {

struct OrtKernelDef {
  std::string op;
  std::string domain;
  std::string provider;
  int first_opset = 1;
  int last_opset = INT_MAX;
  /// Holds the types that each of ONNX's type parameters may have, such as "T".
  std::map<std::string, std::set<DType>> types;
  /// An operand that is not listed is in the device's memory.
  std::map<size_t, OrtMemType> input_memory;
  std::map<size_t, OrtMemType> output_memory;

  bool reads_on_host(size_t input) const;
  bool writes_on_host(size_t output) const;
};

struct OrtKernelRegistry {
  struct Entry {
    OrtKernelDef definition;
    OrtKernelCreateFunc create;
    void* state;
  };

  /// The key is the operator's name in the form of `OpDef::name`.
  std::multimap<std::string, Entry, std::less<>> kernels;

  /// Returns the kernel of the newest opset that takes this node, or null.
  const Entry* find(const Node& node) const;
};

/// A plug-in's `GetCapability` fills this in.
struct OrtEpGraphSupportInfo {
  struct Region {
    std::vector<const Node*> nodes;
    bool copies_constants;
  };

  /// This is null if the plug-in has none.
  const OrtKernelRegistry* registry;
  std::vector<const Node*> single_nodes = {};
  std::vector<Region> regions = {};
};

}  // namespace onward::ort
