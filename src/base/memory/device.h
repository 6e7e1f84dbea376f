// Where tensors live. Only the host's memory can be read through a pointer.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace onward {

class Interconnect;

/// A place in a device's memory. OpenCL and D3D12 have no pointers, so the two parts stay apart.
struct Address {
  void* handle = nullptr;
  size_t offset = 0;

  Address operator+(size_t bytes) const { return {handle, offset + bytes}; }
  bool operator==(const Address&) const = default;

  /// On the host alone.
  std::byte* pointer() const { return static_cast<std::byte*>(handle) + offset; }
};

/// Lines of bytes, each of which starts `pitch` bytes after the last.
struct Lines {
  Address start;
  size_t pitch = 0;
};

/// An ordered queue of work on a device. A run has its own. Its end waits for that work.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Returns once `source` may be reused.
  virtual void upload(Address target, const void* source, size_t bytes) = 0;
  /// Returns once earlier work has finished and the bytes have arrived.
  virtual void download(void* target, Address source, size_t bytes) = 0;
  /// Waits for all queued work, and throws if any of it failed.
  virtual void synchronize() = 0;
  /// Throws if queued work met bad data, such as an index out of range. It need wait only if some
  /// of that work could.
  virtual void check() { synchronize(); }

  // By default, these two go through the host.

  /// Within the device: `count` lines of `bytes` bytes. The two sides do not overlap.
  virtual void copy(Lines target, Lines source, size_t bytes, size_t count);
  virtual void clear(Address target, size_t bytes);
};

class Device : public std::enable_shared_from_this<Device> {
 public:
  /// Of every allocation, and of every offset that the memory planner hands out.
  static constexpr size_t kAlignment = 64;

  virtual ~Device() = default;

  /// Of its kind, as users write it: "cpu", "cuda".
  virtual std::string_view name() const = 0;
  /// Its number among those of its kind.
  virtual int index() const { return 0; }
  /// Throws if memory is short.
  virtual void* allocate(size_t bytes) = 0;
  virtual void free(void* handle, size_t bytes) noexcept = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;

  // For sharing memory with other libraries.

  /// Memory as the device's own API names it: a pointer, or an OpenCL buffer and an offset. Throws
  /// unless those bytes are this device's.
  virtual Address adopt(Address foreign, size_t bytes);
  /// The reverse.
  virtual Address publish(Address own) const { return own; }
  /// Waits for the work that other libraries have queued on it.
  virtual void wait_for_others() {}

  /// Null if it reaches other processes only through the host.
  virtual Interconnect* interconnect() { return nullptr; }
};

/// "cuda:0"
std::string to_string(const Device& device);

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
