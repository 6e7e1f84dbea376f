// An interpreter of DirectML's descriptions, after the formulas and the constraints in Microsoft's
// reference for feature levels 4.0 and 5.0. Where that leaves a result open, it gives an unhelpful
// one. It shares only the declarations with the provider.
#pragma once

#include <span>

#include "view.h"

namespace onward::dml::interpreter {

/// A Range is a bound part of a resource. An absent one has no resource.
struct Range {
  const void* resource = nullptr;
  uint64_t resource_bytes = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

using Memory = std::span<std::byte* const>;

class Operator {
 public:
  /// Throws Refusal.
  Operator(const OperatorDesc& description, FeatureLevel level);

  const std::vector<View>& inputs() const { return inputs_; }
  const std::vector<View>& outputs() const { return outputs_; }

  // These throw Refusal too.
  void check_initialization(std::span<const Range> inputs) const;
  void check_execution(std::span<const Range> inputs, std::span<const Range> outputs) const;

  /// Takes where each tensor starts, those that DirectML owns included.
  void run(Memory inputs, Memory outputs) const;

  // The rest is for the files that know the operators. Tensors are added in the order of their
  // bindings.

  const FeatureLevel level;
  /// Checks its type, and that its rank is from `least` to `most`.
  View input(const TensorDesc* tensor, unsigned types, size_t least = 1,
             size_t most = kMostDimensions);
  View output(const TensorDesc* tensor, unsigned types, size_t least = 1,
              size_t most = kMostDimensions);
  View optional_input(const TensorDesc* tensor, unsigned types);
  void no_output(const TensorDesc* tensor);
  /// Returns the 64-bit integers, if the level is 5.0.
  unsigned wide() const { return level >= FeatureLevel::k5 ? kWide : 0; }
  /// Computes each output's numbers from each input's, all packed.
  std::function<std::vector<Numbers>(const std::vector<Numbers>&)> compute;

 private:
  std::vector<View> inputs_;
  std::vector<View> outputs_;
};

using Function = std::function<Number(Number)>;
/// Returns the identity if the description is null.
Function fused_activation(const OperatorDesc* description);

// Each says whether the operator is of its family, and then sets `compute`.
bool read_elementwise(const OperatorDesc& description, Operator& op);
bool read_movement(const OperatorDesc& description, Operator& op);
bool read_products(const OperatorDesc& description, Operator& op);
bool read_reductions(const OperatorDesc& description, Operator& op);

template <class Layout>
const Layout& as(const OperatorDesc& description) {
  return *static_cast<const Layout*>(description.Desc);
}

}  // namespace onward::dml::interpreter
