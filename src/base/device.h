// Where tensors live. Only the host's memory can be read through a pointer.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

namespace onward {

/// A place in a device's memory. OpenCL and D3D12 have no pointers, so the two parts stay apart.
struct Address {
  void* handle = nullptr;
  size_t offset = 0;

  /// On the host alone.
  std::byte* pointer() const { return static_cast<std::byte*>(handle) + offset; }
};

/// An ordered queue of work on a device. A run has its own.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Returns once `source` may be reused.
  virtual void upload(Address target, const void* source, size_t bytes) = 0;
  /// Returns once earlier work has finished and the bytes have arrived.
  virtual void download(void* target, Address source, size_t bytes) = 0;
  /// Waits for all queued work, and throws if any of it failed.
  virtual void synchronize() = 0;
};

class Device {
 public:
  /// Of every allocation, and of every offset that the memory planner hands out.
  static constexpr size_t kAlignment = 64;

  virtual ~Device() = default;

  virtual std::string_view name() const = 0;
  /// Throws if memory is short.
  virtual void* allocate(size_t bytes) = 0;
  virtual void free(void* handle, size_t bytes) noexcept = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;
};

const std::shared_ptr<Device>& host_device();

/// A block of a device's memory, shared by the tensors that lie in it.
class Buffer {
 public:
  enum class Ownership : uint8_t {
    kOwned,
    kBorrowed,  ///< Someone else's memory, such as a caller's array: read only, and copy to keep.
    kMapped,    ///< Borrowed from a file; see `map_file`.
  };

  /// `release` is called when the last reference goes.
  Buffer(Device& device, void* handle, size_t size, Ownership ownership,
         std::function<void()> release = {})
      : device_(&device),
        handle_(handle),
        size_(size),
        ownership_(ownership),
        release_(std::move(release)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (release_) release_();
  }

  static std::shared_ptr<Buffer> allocate(const std::shared_ptr<Device>& device, size_t bytes);

  Device& device() const { return *device_; }
  void* handle() const { return handle_; }
  size_t size() const { return size_; }
  Ownership ownership() const { return ownership_; }

 private:
  Device* device_;
  void* handle_;
  size_t size_;
  Ownership ownership_;
  std::function<void()> release_;
};

}  // namespace onward
