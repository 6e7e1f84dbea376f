#include "base/memory/device.h"

#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/memory/arena.h"
#include "base/memory/host_memory.h"

namespace onward {
namespace {

class HostStream final : public Stream {
 public:
  void upload(Address target, const void* source, size_t bytes) override {
    std::memcpy(target.pointer(), source, bytes);
  }
  void download(void* target, Address source, size_t bytes) override {
    std::memcpy(target, source.pointer(), bytes);
  }
  void synchronize() override {}

  void copy(Lines target, Lines source, size_t bytes, size_t count) override {
    for (size_t i = 0; i < count && bytes > 0; ++i) {
      std::memcpy(target.start.pointer() + i * target.pitch,
                  source.start.pointer() + i * source.pitch, bytes);
    }
  }
  void clear(Address target, size_t bytes) override { std::memset(target.pointer(), 0, bytes); }
};

class HostDevice final : public Device {
 public:
  std::string_view name() const override { return "cpu"; }

  void* allocate(size_t bytes) override { return allocate_on_host(bytes); }
  void free(void* handle, size_t bytes) noexcept override { free_on_host(handle, bytes); }
  std::unique_ptr<Stream> create_stream() override { return std::make_unique<HostStream>(); }
};

}  // namespace

void Stream::copy(Lines target, Lines source, size_t bytes, size_t count) {
  std::vector<std::byte> line(bytes);
  for (size_t i = 0; i < count && bytes > 0; ++i) {
    download(line.data(), source.start + i * source.pitch, bytes);
    upload(target.start + i * target.pitch, line.data(), bytes);
  }
}

void Stream::clear(Address target, size_t bytes) {
  if (bytes > 0) upload(target, std::vector<std::byte>(bytes).data(), bytes);
}

Address Device::adopt(Address, size_t) {
  fail(ErrorCode::kNotImplemented, "{} takes no memory from other libraries; copy it there", *this);
}

std::string to_string(const Device& device) { return text("{}:{}", device.name(), device.index()); }

const std::shared_ptr<Device>& host_device() {
  // It is never destroyed, since another static destructor may drop a tensor.
  static const auto* const device = new std::shared_ptr<Device>(std::make_shared<HostDevice>());
  return *device;
}

std::shared_ptr<Buffer> Buffer::allocate(const std::shared_ptr<Device>& device, size_t bytes) {
  if (Arena* arena = Arena::Scope::current(); arena != nullptr && arena->device() == device)
    return arena->allocate(bytes, Arena::Fit::kExact);
  void* handle = device->allocate(bytes);
  return std::make_shared<Buffer>(*device, handle, bytes, Ownership::kOwned,
                                  [device, handle, bytes] { device->free(handle, bytes); });
}

}  // namespace onward
