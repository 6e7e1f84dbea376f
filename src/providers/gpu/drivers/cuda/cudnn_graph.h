// Describing work to cuDNN as a graph of operations, and choosing an engine for it.
#pragma once

#include "providers/gpu/drivers/cuda/queue.h"

namespace onward::gpu::cuda {

/// A DnnGraph is built, and then asked once for its offer. If cuDNN refuses any part, the later
/// calls do nothing, and the offer is that refusal.
class DnnGraph {
 public:
  struct Tensor {
    Handle descriptor;
    Strided layout;
  };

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
  Tensor operand(size_t number, DType dtype, Strided layout);
  /// Adds a dense tensor of float32 that lies in the routine's scratch memory.
  Tensor temporary(const Shape& sizes);
  /// Adds a tensor that is never stored.
  Tensor between(Strided layout, DType dtype = DType::kFloat32);
  /// Adds a number with four axes.
  Tensor scalar(float value);

  // Each operation returns its result. Unless it is given one, that is a dense `between`.

  Tensor apply(dnn::Pointwise function, const Tensor& x, const Tensor* other = nullptr,
               const Tensor* result = nullptr);
  Tensor matmul(const Tensor& a, const Tensor& b, const Tensor* result = nullptr);
  /// Reduces the last axis to one element.
  Tensor reduce(dnn::Reduction combine, const Tensor& x);
  /// Swaps the last two axes, and gives the result in this type.
  Tensor transpose(const Tensor& x, DType dtype);
  /// Computes the one of the three that the pass says.
  void convolve(Convolution::Pass pass, const ops::Window& window, const Tensor& x, const Tensor& w,
                const Tensor& y);

  Offer offer() &&;

 private:
  struct Setting;

  /// Makes a descriptor that lasts as long as the routine. It is null after a refusal.
  Handle describe(dnn::Kind kind, std::initializer_list<Setting> settings);
  Tensor add_tensor(DType dtype, Strided layout, bool is_virtual, bool is_by_value);
  /// Reads an attribute that holds descriptors of this kind.
  std::vector<Owned> descriptors_of(Handle owner, dnn::Name name, dnn::Kind kind,
                                    int64_t most) const;
  bool is_acceptable(Handle config) const;
  Routine routine(Handle plan, size_t workspace_bytes);
  dnn::DataType compute_type() const;

  /// A Source says where a tensor that is not virtual gets its address.
  struct Source {
    enum class Kind : uint8_t { kOperand, kScratch, kValue };

    Kind kind;
    /// This is the operand's number, or the offset in the scratch memory.
    size_t place = 0;
    float value = 0;
  };

  Context context_;
  Handle cudnn_;
  Demands demands_;
  DnnStatus refusal_ = DnnStatus::kSuccess;
  std::vector<Owned> descriptors_;
  std::vector<Handle> operations_;
  int64_t tensor_count_ = 0;
  /// These two have an entry for each tensor that is not virtual.
  Ints ids_;
  std::vector<Source> sources_;
  size_t temporary_bytes_ = 0;
};

/// Returns the same memory, with its last two axes swapped.
inline Strided transposed(Strided layout) {
  std::swap(layout.sizes.end()[-1], layout.sizes.end()[-2]);
  std::swap(layout.strides.end()[-1], layout.strides.end()[-2]);
  return layout;
}

}  // namespace onward::gpu::cuda
