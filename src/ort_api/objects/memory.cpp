#include "ort_api/objects/memory.h"

#include <algorithm>
#include <new>
#include <unordered_map>

#include "base/system/mutex.h"
#include "frontend/providers.h"
#include "ort_api/objects/key_values.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

constexpr uint32_t kNvidia = 0x10DE;
constexpr uint32_t kMicrosoft = 0x1414;
constexpr uint32_t kIntel = 0x8086;
constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kQualcomm = 0x5143;

/// `CreateMemoryInfo` takes these names.
struct NamedMemory {
  std::string_view name;
  OrtMemoryDevice device;
  /// If the memory is that of a provider of ours, these are its name and its device's.
  std::string_view provider = {};
  std::string_view own_name = {};
};

constexpr auto kNamedMemories = [] {
  constexpr auto kGpu = OrtMemoryInfoDeviceType_GPU;
  constexpr auto kNpu = OrtMemoryInfoDeviceType_NPU;
  constexpr auto kOwn = OrtDeviceMemoryType_DEFAULT;
  constexpr auto kShared = OrtDeviceMemoryType_HOST_ACCESSIBLE;
  return std::to_array<NamedMemory>({
      {"Cpu", {}},
      {"Cuda", {kGpu, kOwn, kNvidia}, "CUDAExecutionProvider", "cuda"},
      {"CudaPinned", {kGpu, kShared, kNvidia}},
      {"DML", {kGpu, kOwn, kMicrosoft}, "DmlExecutionProvider", "dml"},
      {"OpenCL", {kGpu, kOwn}, "OpenCLExecutionProvider", "opencl"},
      {"Hip", {kGpu, kOwn, kAmd}},
      {"HipPinned", {kGpu, kShared, kAmd}},
      {"OpenVINO_GPU", {kGpu, kOwn, kIntel}},
      {"OpenVINO_RT_NPU", {kNpu, kOwn, kIntel}},
      {"QnnHtpShared", {OrtMemoryInfoDeviceType_CPU, kShared, kQualcomm}},
      {"WebGPU_Buffer", {kGpu, kOwn}},
      {"WebGPU_Buf", {kGpu, kOwn}},
  });
}();

OrtMemoryInfo named_memory(const std::string& name, OrtAllocatorType allocator, int id,
                           OrtMemType use) {
  const auto* const known = std::ranges::find(kNamedMemories, name, &NamedMemory::name);
  require(known != kNamedMemories.end(),
          "there is no memory named '{}'; use \"Cpu\" or \"Cuda\", or CreateMemoryInfo_V2", name);
  OrtMemoryInfo info = {name, allocator, use, known->device};
  info.device.id = id;
  return info;
}

struct KnownDevices {
  Mutex mutex;
  std::map<std::pair<std::string_view, int>, std::shared_ptr<Device>> built_in;
  std::vector<std::weak_ptr<DescribedDevice>> offered;
};

KnownDevices& known_devices() {
  static auto* const devices = new KnownDevices;
  return *devices;
}

/// Opening a device asks its driver, which is too slow to do for each tensor.
std::shared_ptr<Device> built_in_device(std::string_view provider, int index) {
  std::unique_lock lock(known_devices().mutex);
  auto& opened = known_devices().built_in;
  if (const auto found = opened.find({provider, index}); found != opened.end())
    return found->second;
  lock.unlock();
  const std::shared_ptr<Device> device = frontend::open_device(std::string(provider), index);
  lock.lock();
  return opened[{provider, index}] = device;
}

/// Device memory is freed by its size, which callers of `Free` do not give.
class DeviceAllocator : public OrtAllocator {
 public:
  DeviceAllocator(OrtMemoryInfo info, std::shared_ptr<Device> device)
      : OrtAllocator{kDeclaredVersion, take, give_back, describe, take, count, take_on_stream},
        info_(std::move(info)),
        device_(std::move(device)) {}

  static const DeviceAllocator* of(const OrtAllocator& allocator) {
    return allocator.Alloc == take ? static_cast<const DeviceAllocator*>(&allocator) : nullptr;
  }
  const std::shared_ptr<Device>& device() const { return device_; }

 private:
  static constexpr std::align_val_t kAlignment{Device::kAlignment};

  static void* take(OrtAllocator* table, size_t bytes) noexcept {
    auto& self = *static_cast<DeviceAllocator*>(table);
    if (bytes == 0 || bytes > PTRDIFF_MAX) return nullptr;
    if (self.device_ == host_device()) return operator new(bytes, kAlignment, std::nothrow);
    try {
      auto buffer = Buffer::allocate(self.device_, bytes);
      void* block = pointer_to(*self.device_, {buffer->handle()});
      const std::lock_guard lock(self.mutex_);
      self.blocks_.emplace(block, std::move(buffer));
      return block;
    } catch (const std::exception&) {
      return nullptr;
    }
  }
  static void* take_on_stream(OrtAllocator* table, size_t bytes, OrtSyncStream*) noexcept {
    return take(table, bytes);
  }

  static void give_back(OrtAllocator* table, void* block) noexcept {
    auto& self = *static_cast<DeviceAllocator*>(table);
    if (self.device_ == host_device()) return operator delete(block, kAlignment);
    const std::lock_guard lock(self.mutex_);
    self.blocks_.erase(block);
  }

  static const OrtMemoryInfo* describe(const OrtAllocator* table) noexcept {
    return &static_cast<const DeviceAllocator*>(table)->info_;
  }
  /// As for onnxruntime's allocators that are no arenas, there are no statistics.
  static OrtStatus* count(const OrtAllocator*, OrtKeyValuePairs** out) noexcept {
    table<OrtApi>().CreateKeyValuePairs(out);
    return nullptr;
  }

  OrtMemoryInfo info_;
  std::shared_ptr<Device> device_;
  Mutex mutex_;
  std::unordered_map<void*, std::shared_ptr<Buffer>> blocks_;
};

void serve_memory_infos() {
  using Info = OrtMemoryInfo;
  serve<&OrtApi::CreateMemoryInfo>(
      [](const std::string& name, OrtAllocatorType allocator, int id, OrtMemType use, Info*& out) {
        out = new Info(named_memory(name, allocator, id, use));
      });
  serve<&OrtApi::CreateCpuMemoryInfo>([](OrtAllocatorType allocator, OrtMemType use, Info*& out) {
    out = new Info{.allocator = allocator, .use = use};
  });
  serve<&OrtApi::CreateMemoryInfo_V2>([](const std::string& name, OrtMemoryInfoDeviceType type,
                                         uint32_t vendor, int32_t id, OrtDeviceMemoryType memory,
                                         size_t, OrtAllocatorType allocator, Info*& out) {
    const bool is_shared = memory == OrtDeviceMemoryType_HOST_ACCESSIBLE;
    out = new Info{name,
                   allocator,
                   is_shared ? OrtMemTypeCPUOutput : OrtMemTypeDefault,
                   {type, memory, vendor, id}};
  });
  serve<&OrtApi::ReleaseMemoryInfo>([](Info* info) { delete info; });
  serve<&OrtApi::CompareMemoryInfo>(
      [](const Info& a, const Info& b, int& out) { out = a == b ? 0 : -1; });
  serve<&OrtApi::MemoryInfoGetName>(
      [](const Info& info, const char*& out) { out = info.name.c_str(); });
  serve<&OrtApi::MemoryInfoGetId>([](const Info& info, int& out) { out = info.device.id; });
  serve<&OrtApi::MemoryInfoGetMemType>([](const Info& info, OrtMemType& out) { out = info.use; });
  serve<&OrtApi::MemoryInfoGetType>(
      [](const Info& info, OrtAllocatorType& out) { out = info.allocator; });
  serve<&OrtApi::MemoryInfoGetDeviceType>(
      [](const Info& info, OrtMemoryInfoDeviceType& out) { out = info.device.type; });
  serve<&OrtApi::MemoryInfoGetDeviceMemType>([](const Info& info) { return info.device.memory; });
  serve<&OrtApi::MemoryInfoGetVendorId>([](const Info& info) { return info.device.vendor; });

  using Place = OrtMemoryDevice;
  serve<&OrtEpApi::MemoryInfo_GetMemoryDevice>([](const Info& info) { return &info.device; });
  serve<&OrtEpApi::MemoryDevice_AreEqual>([](const Place& a, const Place& b) { return a == b; });
  serve<&OrtEpApi::MemoryDevice_GetDeviceType>([](const Place& place) { return place.type; });
  serve<&OrtEpApi::MemoryDevice_GetMemoryType>([](const Place& place) { return place.memory; });
  serve<&OrtEpApi::MemoryDevice_GetVendorId>([](const Place& place) { return place.vendor; });
  serve<&OrtEpApi::MemoryDevice_GetDeviceId>([](const Place& place) { return place.id; });
}

void serve_allocators() {
  serve<&OrtApi::GetAllocatorWithDefaultOptions>(
      [](OrtAllocator*& out) { out = &default_allocator(); });
  serve<&OrtApi::ReleaseAllocator>([](OrtAllocator& allocator) {
    if (&allocator != &default_allocator()) delete DeviceAllocator::of(allocator);
  });
  serve<&OrtApi::AllocatorAlloc>(
      [](OrtAllocator& allocator, size_t bytes, void*& out) { out = allocate(allocator, bytes); });
  serve<&OrtApi::AllocatorFree>(
      [](OrtAllocator& allocator, void* block) { allocator.Free(&allocator, block); });
  serve<&OrtApi::AllocatorGetInfo>([](const OrtAllocator& allocator, const OrtMemoryInfo*& out) {
    out = allocator.Info(&allocator);
  });
  serve<&OrtApi::AllocatorGetStats>([](const OrtAllocator& allocator, OrtKeyValuePairs*& out) {
    if (allocator.version >= 23 && allocator.GetStats != nullptr)
      return check(allocator.GetStats(&allocator, &out));
    out = new OrtKeyValuePairs();
  });
}

}  // namespace

OrtMemoryInfo memory_info_of(const Device& device) {
  if (&device == host_device().get()) return {};
  if (const auto* described = dynamic_cast<const DescribedDevice*>(&device))
    return described->memory_info();
  const auto* const own = std::ranges::find(kNamedMemories, device.name(), &NamedMemory::own_name);
  OrtMemoryInfo info = {.name = std::string(device.name()),
                        .device = {.type = OrtMemoryInfoDeviceType_GPU, .id = device.index()}};
  if (own == kNamedMemories.end()) return info;
  return named_memory(std::string(own->name), info.allocator, device.index(), info.use);
}

std::shared_ptr<Device> device_of(const OrtMemoryInfo& info) {
  if (info.device.is_host_readable()) return host_device();
  const auto* const own = std::ranges::find(kNamedMemories, info.name, &NamedMemory::name);
  if (own != kNamedMemories.end() && !own->provider.empty())
    return built_in_device(own->provider, info.device.id);
  const std::lock_guard lock(known_devices().mutex);
  for (const auto& each : known_devices().offered) {
    if (auto device = each.lock(); device && device->memory_info().device == info.device)
      return device;
  }
  fail(ErrorCode::kInvalidArgument,
       "no provider here has the memory '{}' on device {}; register its plug-in first", info.name,
       info.device.id);
}

void offer_device(const std::shared_ptr<DescribedDevice>& device) {
  const std::lock_guard lock(known_devices().mutex);
  std::erase_if(known_devices().offered, [](const auto& each) { return each.expired(); });
  known_devices().offered.emplace_back(device);
}

void* pointer_to(const Device& device, Address address) {
  return address.handle != nullptr ? device.publish(address).pointer() : nullptr;
}

OrtAllocator& default_allocator() {
  static OrtAllocator* const allocator = new_allocator({}, host_device());
  return *allocator;
}

OrtAllocator* new_allocator(const OrtMemoryInfo& info, std::shared_ptr<Device> device) {
  return new DeviceAllocator(info, std::move(device));
}

std::shared_ptr<Device> own_device(const OrtAllocator& allocator) {
  const DeviceAllocator* own = DeviceAllocator::of(allocator);
  return own != nullptr ? own->device() : nullptr;
}

void* allocate(OrtAllocator& allocator, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* block = allocator.Alloc(&allocator, bytes);
  if (block == nullptr)
    fail(ErrorCode::kFail, "out of memory: the allocator has no room for {} bytes", bytes);
  return block;
}

char* copy_string(OrtAllocator& allocator, const std::string& string) {
  return copy_array(allocator, std::span(string.c_str(), string.size() + 1));
}

char** copy_strings(OrtAllocator& allocator, std::span<const std::string> strings) {
  std::vector<char*> copies;
  copies.reserve(strings.size());
  try {
    for (const std::string& string : strings) copies.push_back(copy_string(allocator, string));
    return copy_array<char*>(allocator, copies);
  } catch (...) {
    for (char* copy : copies) allocator.Free(&allocator, copy);
    throw;
  }
}

void serve_memory() {
  serve_memory_infos();
  serve_allocators();
}

}  // namespace onward::ort
