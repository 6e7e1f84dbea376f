// Working storage for code that runs too often to visit the heap.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <type_traits>

namespace onward {

/// Value-initialized elements, whose number is fixed when it is made. Up to `kInline` of them lie
/// within the object.
template <class T, size_t kInline = 8>
class LocalArray {
 public:
  explicit LocalArray(size_t size)
      : data_(size <= kInline ? reinterpret_cast<T*>(storage_.data())
                              : std::allocator<T>().allocate(size)),
        size_(size) {
    static_assert(std::is_nothrow_default_constructible_v<T>);
    std::uninitialized_value_construct_n(data_, size_);
  }
  LocalArray(const LocalArray&) = delete;
  LocalArray& operator=(const LocalArray&) = delete;
  ~LocalArray() {
    std::destroy_n(data_, size_);
    if (size_ > kInline) std::allocator<T>().deallocate(data_, size_);
  }

  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t i) const { return std::span(data_, size_)[i]; }

 private:
  alignas(T) std::array<std::byte, sizeof(std::array<T, kInline>)> storage_;
  T* data_;
  size_t size_;
};

}  // namespace onward
