// The values that programs, custom operators and plug-ins exchange with the engine.
#pragma once

#include "ort_api/objects/memory.h"
#include "ort_api/objects/type_info.h"

namespace onward::ort {

/// Programs see elements that are narrower than a byte packed, and the engine does not. So a value
/// holds such a tensor's packed bytes, and converts them on the way in and out. Copies are shallow.
struct OrtValue {
 public:
  /// This is an optional with no content.
  OrtValue() = default;
  /// `type` says what an empty sequence would hold.
  explicit OrtValue(Datum datum, const Type& type = {});
  /// Makes a tensor over memory that holds it as programs see it.
  OrtValue(DType dtype, Shape shape, std::shared_ptr<Buffer> buffer, OrtMemoryInfo memory,
           size_t offset = 0);

  /// Makes an uninitialised tensor.
  static OrtValue allocated(DType dtype, Shape shape, const std::shared_ptr<Device>& device);
  /// Makes one with a caller's allocator, which must outlive it.
  static OrtValue allocated(DType dtype, Shape shape, OrtAllocator& allocator);
  /// Makes a view of someone else's memory. `release` is called when the last copy goes.
  static OrtValue borrowed(DType dtype, Shape shape, Device& device, Address address,
                           std::function<void()> release = {});
  /// Does that for a caller's `bytes` bytes, once they are known to be enough.
  static OrtValue lent(DType dtype, Shape shape, const OrtMemoryInfo& memory, void* data,
                       size_t bytes, std::function<void()> release = {});

  const Type& type() const { return type_; }
  bool has_value() const { return !content_.is_none(); }
  ONNXType kind() const;
  /// Returns the value as the engine takes it.
  Datum datum() const;
  /// Returns a tensor whose own storage the engine can write, or null if it is none such.
  const Tensor* as_target() const;
  /// Returns a copy of a tensor, in the allocator's memory.
  OrtValue copy_with(OrtAllocator& allocator) const;

  // These throw unless it is a tensor.

  /// Returns the tensor, or the bytes of one that is packed.
  const Tensor& storage() const;
  const Shape& shape() const;
  const OrtMemoryInfo& memory_info() const;
  void* data() const;

 private:
  bool is_packed() const { return type_.is_tensor() && info(type_.dtype).bits < 8; }

  Datum content_;
  Type type_;
  Shape packed_shape_;
  OrtMemoryInfo memory_;
};

}  // namespace onward::ort
