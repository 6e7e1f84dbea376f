// How each operator is described to DirectML. Each family has a folder here, and each file in it
// adds some.
#pragma once

#include <map>

#include "providers/dml/device/description.h"
#include "providers/dml/device/engine.h"
#include "runtime/kernel.h"

namespace onward::dml {

/// A Task is one node, with the shapes of one plan.
struct Task {
  const Setup& s;
  const Node& node;
  Description& description;
  /// Says whether the node's constant inputs may be handed over to DirectML.
  bool may_own;
  /// If there are any, input 1 holds indices into axes of these sizes, in turn.
  Shape indexed = {};

  /// Describes input `i`. The operand is absent if the node lacks it.
  Operand input(size_t i, Shape sizes, Ints strides = {}) const;
  /// Describes it likewise, but hands it over to DirectML if that is allowed.
  Operand weight(size_t i, Shape sizes, Ints strides = {}) const;
  Operand output(size_t i, Shape sizes, Ints strides = {}) const;
};

/// Returns the same bytes as unsigned integers, which every device can move. An element of 8 bytes
/// becomes two, along a new last axis.
Operand raw(Operand operand);

/// These are sets of element types, as the reference lists them for feature level 4.0. At 5.0,
/// 64-bit integers join the words.
enum Types : uint8_t {
  kFloats = 1,
  kWords = 2,
  kNarrow = 4,
  kBools = 8,
  kNumbers = kFloats | kWords | kNarrow,
  /// This is whatever `raw` takes.
  kRaw = 16,
};

class OperatorTable {
 public:
  using Describe = std::function<void(Task&)>;
  using Accepts = std::function<bool(const Node&)>;

  explicit OperatorTable(Capabilities capabilities);

  /// `types` are those of the first input. `accepts` may narrow it further.
  void add(std::string_view op, unsigned types, Describe describe, Accepts accepts = {});
  bool is_among(DType dtype, unsigned types) const;
  /// Returns whether the device has the type at all.
  bool has(DType dtype) const { return capabilities_.types.contains(data_type(dtype)); }

  bool knows(const Node& node) const { return entries_.contains(node.op().name); }
  bool accepts(const Node& node) const;
  const Describe& describer(const Node& node) const { return entries_.at(node.op().name).describe; }

 private:
  struct Entry {
    unsigned types;
    Describe describe;
    Accepts accepts;
  };

  Capabilities capabilities_;
  std::map<std::string_view, Entry> entries_;
};

// convolution/
void add_convolution(OperatorTable& table);

// elementwise/
void add_activations(OperatorTable& table);
void add_elementwise(OperatorTable& table);

// indexing/
void add_indexing(OperatorTable& table);

// linear/
void add_matmul(OperatorTable& table);

// normalization/
void add_normalization(OperatorTable& table);

// pooling/
void add_pooling(OperatorTable& table);

// reduction/
void add_reductions(OperatorTable& table);

// shape/
void add_movement(OperatorTable& table);

}  // namespace onward::dml
