// Describing work to cuDNN as a graph of operations, and choosing an engine for it.
#pragma once

#include "providers/gpu/drivers/cuda/queue.h"

namespace onward::gpu::cuda {

/// A DnnGraph is built, and then asked once for its offer. If cuDNN refuses any part, the later
/// calls do nothing, and the offer is that refusal.
class DnnGraph {
 public:
  /// A Tensor is a tensor's descriptor.
  using Tensor = Handle;

  /// Says which engines may do the work, beyond that they must repeat their results.
  struct Demands {
    DType dtype;
    /// Says whether float32 operands may be rounded to TF32.
    bool allows_tf32;
    size_t most_workspace;
  };

  /// The work is computed in float64 if it has that type, and otherwise in float32.
  DnnGraph(const Context& context, Handle cudnn, Demands demands)
      : context_(context), cudnn_(cudnn), demands_(demands) {}

  /// Adds the tensor that is the routine's operand with this number.
  Tensor operand(size_t number, const Shape& sizes, const Ints& strides);
  /// Adds a tensor of float32 that is never stored.
  Tensor between(const Shape& sizes, const Ints& strides);

  /// `other` is null for a function of one operand.
  void apply(dnn::Pointwise function, Tensor x, Tensor other, Tensor result);
  /// Computes the one of the three that the pass says.
  void convolve(Convolution::Pass pass, const ops::Window& window, Tensor x, Tensor w, Tensor y);

  Offer offer() &&;

 private:
  struct Setting;

  /// Makes a descriptor that lasts as long as the routine. It is null after a refusal.
  Handle describe(dnn::Kind kind, std::initializer_list<Setting> settings);
  Tensor add_tensor(DType dtype, const Shape& sizes, const Ints& strides, bool is_virtual);
  /// Reads an attribute that holds descriptors of this kind.
  std::vector<Owned> descriptors_of(Handle owner, dnn::Name name, dnn::Kind kind,
                                    int64_t most) const;
  bool is_acceptable(Handle config) const;
  Routine routine(Handle plan, size_t workspace_bytes);
  dnn::DataType compute_type() const;

  Context context_;
  Handle cudnn_;
  Demands demands_;
  DnnStatus refusal_ = DnnStatus::kSuccess;
  std::vector<Owned> descriptors_;
  std::vector<Handle> operations_;
  int64_t tensor_count_ = 0;
  /// These two have an entry for each tensor that is not virtual.
  Ints ids_;
  std::vector<size_t> operands_;
};

}  // namespace onward::gpu::cuda
