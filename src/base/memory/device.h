// Where tensors live. Only the host's memory can be read through a pointer.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace onward {

class Interconnect;

/// An Address is a location in a device's memory. OpenCL and D3D12 have no pointers, so the buffer
/// and the offset stay apart.
struct Address {
  void* handle = nullptr;
  size_t offset = 0;

  Address operator+(size_t bytes) const { return {handle, offset + bytes}; }
  bool operator==(const Address&) const = default;

  /// This is valid only for the host's memory.
  std::byte* pointer() const { return static_cast<std::byte*>(handle) + offset; }
};

/// Lines of bytes, each of which starts `pitch` bytes after the last.
struct Lines {
  Address start;
  size_t pitch = 0;
};

/// A Stream is an ordered queue of work on a device. Each run has its own. Its destructor waits for
/// that work.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Returns once `source` may be reused.
  virtual void upload(Address target, const void* source, size_t bytes) = 0;
  /// Returns once earlier work has finished and the bytes have arrived.
  virtual void download(void* target, Address source, size_t bytes) = 0;
  /// Does the same, but may return at once. The bytes arrive by the next `synchronize`.
  virtual void queue_download(void* target, Address source, size_t bytes) {
    download(target, source, bytes);
  }
  /// Waits for all queued work, and throws if any of it failed.
  virtual void synchronize() = 0;
  /// Throws if queued work met bad data, such as an index out of range. It need wait only if some
  /// of that work could.
  virtual void check() { synchronize(); }

  // By default, these two go through the host.

  /// Copies `count` lines of `bytes` bytes within the device. The two sides must not overlap.
  virtual void copy(Lines target, Lines source, size_t bytes, size_t count);
  virtual void clear(Address target, size_t bytes);
};

class Device : public std::enable_shared_from_this<Device> {
 public:
  /// Every allocation has this alignment, as does every offset that the memory planner hands out.
  static constexpr size_t kAlignment = 64;

  virtual ~Device() = default;

  /// Returns the kind of device as users write it, such as "cpu" or "cuda".
  virtual std::string_view name() const = 0;
  /// Returns its number among the devices of its kind.
  virtual int index() const { return 0; }
  /// Throws if memory is short.
  virtual void* allocate(size_t bytes) = 0;
  virtual void free(void* handle, size_t bytes) noexcept = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;

  // These share memory with other libraries.

  /// Takes memory as the device's own API names it: a pointer, or an OpenCL buffer and an offset.
  /// Throws unless those bytes are this device's.
  virtual Address adopt(Address foreign, size_t bytes);
  /// Names our own memory as the device's API would, which is the reverse of `adopt`.
  virtual Address publish(Address own) const { return own; }
  /// Waits for the work that other libraries have queued on it.
  virtual void wait_for_others() {}

  /// Returns null if it reaches other processes only through the host.
  virtual Interconnect* interconnect() { return nullptr; }
};

/// Returns text such as "cuda:0".
std::string to_string(const Device& device);

const std::shared_ptr<Device>& host_device();

/// A Buffer is a block of a device's memory, shared by the tensors that lie in it.
class Buffer {
 public:
  enum class Ownership : uint8_t {
    kOwned,
    /// It is someone else's memory, such as a caller's array. Only read it, and copy it to keep it.
    kBorrowed,
    kMapped,  ///< It is borrowed from a file; see `map_file`.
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
