#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "base/memory/device.h"
#include "base/numbers/dtype.h"
#include "base/shape.h"

namespace onward {

/// A Tensor is a dense row-major array on some device. Copies share the storage, which may have
/// room to spare.
///
/// A tensor borrowed from a model file need not be aligned. Code that may meet one reads it through
/// `bytes`, the `to_*` functions or `owned`, and not through `data`.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates on the host. Numbers are left uninitialised, and strings start empty.
  Tensor(DType dtype, Shape shape);
  Tensor(DType dtype, Shape shape, std::shared_ptr<Buffer> buffer, size_t offset = 0);

  /// Makes a tensor of zeros. The type's zero must have no bit set.
  static Tensor zeros(DType dtype, Shape shape);
  /// Makes a view of host memory that the caller keeps alive and unchanged.
  static Tensor borrow(DType dtype, Shape shape, const void* data);

  template <class T>
  static Tensor of(const std::vector<T>& values, Shape shape) {
    Tensor tensor(dtype_of<T>(), std::move(shape));
    tensor.require_size(std::ssize(values));
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return of(values, {std::ssize(values)});
  }
  template <class T>
  static Tensor scalar(T value) {
    return of(std::vector<T>{std::move(value)}, {});
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(dtype_); }

  const std::shared_ptr<Buffer>& buffer() const { return buffer_; }
  Address address() const { return {buffer_->handle(), offset_}; }
  Device& device() const { return buffer_->device(); }
  bool is_on_host() const { return &device() == host_device().get(); }
  bool is_owned() const { return buffer_->ownership() == Buffer::Ownership::kOwned; }
  /// Returns whether nothing else can see the storage, so that it may be overwritten or given away.
  bool is_exclusive() const { return is_owned() && buffer_.use_count() == 1; }

  /// Returns the same storage under another shape with as many elements.
  Tensor reshaped(Shape shape) const;
  /// Returns the same storage, from the element at `first` on.
  Tensor part(int64_t first, Shape shape) const {
    return {dtype_, std::move(shape), buffer_, offset_ + first * size_of(dtype_)};
  }
  /// Returns a copy on `device`. Waits for the transfer.
  Tensor copy_to(const std::shared_ptr<Device>& device) const;
  /// Takes the contents of a tensor of this type and size, on any device. Waits for the transfer.
  void copy_from(const Tensor& source) const;

  /// Returns this tensor if it is on the host, and otherwise a copy that is.
  Tensor on_host() const { return is_on_host() ? *this : copy_to(host_device()); }

  // The rest is for tensors on the host.

  std::byte* bytes() const { return address().pointer(); }
  std::string_view chars() const { return {reinterpret_cast<const char*>(bytes()), byte_size()}; }
  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(bytes());
  }
  template <class T>
  std::span<T> span() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }

  Tensor clone() const;
  /// Returns this tensor if it owns its storage, and otherwise a copy that does.
  Tensor owned() const;
  /// Lets go of the file pages behind a mapped tensor whose contents have been taken elsewhere.
  void release_pages() const;

  Tensor cast(DType dtype) const;
  Ints to_ints() const;
  std::vector<double> to_doubles() const;
  /// Returns the only element. Throws if there are more, or none.
  int64_t to_int() const;
  double to_double() const;

  /// Tensors are equal if they agree in type, shape and every bit.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  void require_size(int64_t size) const;

  DType dtype_ = DType::kUndefined;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<Buffer> buffer_;
  size_t offset_ = 0;
};

/// Copies `count` elements between host arrays, which may be the same one.
void copy_elements(DType dtype, const void* source, void* target, int64_t count);

}  // namespace onward
