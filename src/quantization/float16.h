// Having a model compute in float16, wherever its numbers fit that.
#pragma once

#include <unordered_set>

#include "quantization/draft.h"
#include "quantization/layers.h"

namespace onward::quantization {

/// Float16Plan knows which nodes of a model's main graph can compute in float16.
class Float16Plan {
 public:
  /// Runs all the examples, to see how large each value gets.
  Float16Plan(const Model& model, const std::vector<Layer>& layers, const Job& job);

  /// Returns whether a node has numbers that would overflow or vanish in float16.
  bool is_out_of_range(const Node& node) const;
  /// Returns the nodes that would compute in float16 but for that.
  std::vector<const Node*> nodes_out_of_range() const;

  /// Converts a draft of the whole model, whose inputs and outputs stay float32. Nodes that are
  /// `spared` stay too.
  void apply(Draft& draft, const std::unordered_set<const Node*>& spared) const;

 private:
  struct Range {
    float lowest = 0;
    float highest = 0;
  };

  void observe(const Model& model, const Job& job);
  bool fits(const Value& value) const;
  bool is_mask_of(const Node& node, const Value& operand) const;

  std::unordered_set<const Node*> layers_;
  /// These are the nodes that gain from float16, in their order.
  std::vector<const Node*> candidates_;
  std::unordered_map<const Value*, Range> ranges_;
};

/// Returns whether all of a constant's numbers are small enough for float16.
bool fits_float16(const Tensor& constant);

}  // namespace onward::quantization
