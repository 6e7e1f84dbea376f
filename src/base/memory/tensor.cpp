#include "base/memory/tensor.h"

#include <cstring>
#include <string>

#include "base/error.h"
#include "base/memory/file.h"
#include "base/numbers/convert.h"
#include "base/system/os.h"

namespace onward {
namespace {

std::shared_ptr<Buffer> allocate_strings(int64_t count) {
  const auto memory = Buffer::allocate(host_device(), count * sizeof(std::string));
  auto* strings = static_cast<std::string*>(memory->handle());
  std::uninitialized_default_construct_n(strings, count);
  return std::make_shared<Buffer>(*host_device(), strings, count * sizeof(std::string),
                                  Buffer::Ownership::kOwned,
                                  [memory, strings, count] { std::destroy_n(strings, count); });
}

/// A fault also maps the page's neighbours, up to a huge page of them, so reading a part of a file
/// brings back some of what was released before it. Small parts are too many to pay for a sweep
/// each.
void release_behind(const Buffer& file, const std::byte* start, size_t bytes) {
  constexpr size_t kSmall = size_t{64} << 10;
  const size_t offset = start - static_cast<const std::byte*>(file.handle());
  const size_t before = bytes < kSmall ? 0 : std::min(offset, os::kHugePage);
  release_mapped_pages(start - before, before + bytes);
}

template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  convert(tensor.dtype(), tensor.on_host().owned().bytes(), dtype_of<T>(), values.data(),
          tensor.size());
  return values;
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)) {
  buffer_ = dtype == DType::kString ? allocate_strings(size_)
                                    : Buffer::allocate(host_device(), byte_size());
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<Buffer> buffer, size_t offset)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      buffer_(std::move(buffer)),
      offset_(offset) {
  require(offset <= buffer_->size() && byte_size() <= buffer_->size() - offset,
          "a {} tensor of shape {} does not fit in {} bytes at offset {}", dtype, shape_,
          buffer_->size(), offset);
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::fill_n(tensor.bytes(), tensor.byte_size(), std::byte{0});
  return tensor;
}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* data) {
  const size_t bytes = element_count(shape) * size_of(dtype);
  return {dtype, std::move(shape),
          std::make_shared<Buffer>(*host_device(), const_cast<void*>(data), bytes,
                                   Buffer::Ownership::kBorrowed)};
}

Tensor Tensor::reshaped(Shape shape) const {
  require_size(element_count(shape));
  return {dtype_, std::move(shape), buffer_, offset_};
}

Tensor Tensor::copy_to(const std::shared_ptr<Device>& target) const {
  if (is_on_host() && target == host_device()) return clone();
  require(dtype_ != DType::kString, "strings cannot be copied to {}", *target);
  Tensor copy(dtype_, shape_, Buffer::allocate(target, byte_size()));
  copy.copy_from(*this);
  return copy;
}

void Tensor::copy_from(const Tensor& source) const {
  require(source.dtype_ == dtype_ && source.size_ == size_,
          "expected {} of shape {}, got {} of shape {}", dtype_, shape_, source.dtype_,
          source.shape_);
  if (is_on_host() && source.is_on_host())
    return copy_elements(dtype_, source.bytes(), bytes(), size_);
  const bool is_local = &device() == &source.device();
  if (size_ == 0 || (is_local && address() == source.address())) return;
  if (!is_local && !is_on_host() && !source.is_on_host()) return copy_from(source.on_host());
  const auto stream = (is_on_host() ? source.device() : device()).create_stream();
  if (is_local) {
    stream->copy({address()}, {source.address()}, byte_size(), 1);
  } else if (is_on_host()) {
    stream->download(bytes(), source.address(), byte_size());
  } else {
    stream->upload(address(), source.bytes(), byte_size());
  }
  stream->synchronize();
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  copy_elements(dtype_, bytes(), copy.bytes(), size_);
  return copy;
}

Tensor Tensor::owned() const {
  if (is_owned()) return *this;
  if (buffer_->ownership() != Buffer::Ownership::kMapped)
    return copy_to(device().shared_from_this());
  // The copy goes a piece at a time, so that a large table is never in memory twice.
  constexpr size_t kPiece = size_t{2} << 20;
  Tensor copy(dtype_, shape_);
  for (size_t start = 0; start < byte_size(); start += kPiece) {
    const size_t count = std::min(kPiece, byte_size() - start);
    std::memcpy(copy.bytes() + start, bytes() + start, count);
    release_behind(*buffer_, bytes() + start, count);
  }
  return copy;
}

void Tensor::release_pages() const {
  if (buffer_->ownership() == Buffer::Ownership::kMapped) {
    release_behind(*buffer_, bytes(), byte_size());
  }
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, shape_);
  convert(dtype_, owned().bytes(), dtype, result.bytes(), size_);
  return result;
}

Ints Tensor::to_ints() const { return to_vector<int64_t>(*this); }

std::vector<double> Tensor::to_doubles() const { return to_vector<double>(*this); }

int64_t Tensor::to_int() const {
  require_size(1);
  return to_ints()[0];
}

double Tensor::to_double() const {
  require_size(1);
  return to_doubles()[0];
}

void Tensor::require_size(int64_t size) const {
  require(size == size_, "expected {} element{}, got a tensor of shape {}", size,
          size == 1 ? "" : "s", shape_);
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.shape_ != b.shape_) return false;
  if (a.size_ == 0 || a.bytes() == b.bytes()) return true;
  if (a.dtype_ == DType::kString) {
    return std::ranges::equal(a.span<std::string>(), b.span<std::string>());
  }
  return std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

void copy_elements(DType dtype, const void* source, void* target, int64_t count) {
  if (source != target) convert(dtype, source, dtype, target, count);
}

}  // namespace onward
