#include "ort_api/plug_ins/device.h"

#include <cstring>

#include "ort_api/objects/status.h"

namespace onward::ort {

/// The plug-in copies whole tensors, from the starts of their blocks. So bytes at an offset are
/// reached through a copy on the host of all that lies before their end.
class PlugInDevice::Copier final : public Stream {
 public:
  explicit Copier(PlugInDevice& device) : device_(device) {}

  void upload(Address target, const void* source, size_t bytes) override {
    if (target.offset == 0) return transfer(*host_device(), source, device_, target.handle, bytes);
    std::vector<std::byte> whole(target.offset + bytes);
    download(whole.data(), {target.handle}, target.offset);
    std::memcpy(whole.data() + target.offset, source, bytes);
    upload({target.handle}, whole.data(), whole.size());
  }

  void download(void* target, Address source, size_t bytes) override {
    synchronize();
    if (source.offset == 0) return transfer(device_, source.handle, *host_device(), target, bytes);
    std::vector<std::byte> whole(source.offset + bytes);
    download(whole.data(), {source.handle}, whole.size());
    std::memcpy(target, whole.data() + source.offset, bytes);
  }

  void copy(Lines target, Lines source, size_t bytes, size_t count) override {
    if (count == 1 && target.start.offset == 0 && source.start.offset == 0)
      return transfer(device_, source.start.handle, device_, target.start.handle, bytes);
    Stream::copy(target, source, bytes, count);
  }

  void synchronize() override {
    if (device_.wait_) device_.wait_();
  }

 private:
  void transfer(Device& from, const void* source, Device& to, void* target, size_t bytes) const {
    if (bytes == 0) return;
    const Shape shape = {static_cast<int64_t>(bytes)};
    const OrtValue source_value =
        OrtValue::borrowed(DType::kUInt8, shape, from, {const_cast<void*>(source)});
    OrtValue target_value = OrtValue::borrowed(DType::kUInt8, shape, to, {target});
    const OrtValue* sources = &source_value;
    OrtValue* targets = &target_value;
    OrtDataTransferImpl* copier = device_.transfer_.get();
    if (!copier->CanCopy(copier, &sources->memory_info().device, &targets->memory_info().device))
      fail(ErrorCode::kFail, "the plug-in cannot copy from {} to {}", from, to);
    ort::check(copier->CopyTensors(copier, &sources, &targets, nullptr, 1));
  }

  PlugInDevice& device_;
};

PlugInDevice::PlugInDevice(OrtMemoryInfo info, std::shared_ptr<OrtAllocator> allocator,
                           std::shared_ptr<OrtDataTransferImpl> transfer,
                           std::function<void()> wait)
    : DescribedDevice(std::move(info)),
      allocator_(std::move(allocator)),
      transfer_(std::move(transfer)),
      wait_(std::move(wait)) {}

void* PlugInDevice::allocate(size_t bytes) { return ort::allocate(*allocator_, bytes); }

void PlugInDevice::free(void* handle, size_t) noexcept {
  if (handle != nullptr) allocator_->Free(allocator_.get(), handle);
}

std::unique_ptr<Stream> PlugInDevice::create_stream() { return std::make_unique<Copier>(*this); }

}  // namespace onward::ort
