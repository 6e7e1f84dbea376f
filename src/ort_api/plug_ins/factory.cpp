#include "ort_api/plug_ins/factory.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

constexpr size_t kMaxEpDevices = 64;

std::vector<const OrtEpDevice*> chosen_devices(const Factory& factory, const std::string& list) {
  std::vector<const OrtEpDevice*> chosen;
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) {
    size_t index = SIZE_MAX;
    const char* end = word.data() + word.size();
    require(std::from_chars(word.data(), end, index).ptr == end && index < factory.devices().size(),
            "expected a device_id below {}, got '{}'", factory.devices().size(), word);
    chosen.push_back(factory.devices()[index].get());
  }
  require(!chosen.empty(), "expected a device_id, got an empty one");
  return chosen;
}

/// The plug-in may keep pointers to the first two for as long as its provider lives.
struct OwnedProvider {
  OrtSessionOptions options;
  OrtLogger logger;
  std::shared_ptr<Factory> factory;
  OrtEp* table = nullptr;

  ~OwnedProvider() {
    if (table != nullptr) factory->table().ReleaseEp(&factory->table(), table);
  }
};

}  // namespace

const OrtMemoryInfo* OrtEpDevice::memory(OrtDeviceMemoryType type) const {
  const auto found = std::ranges::find_if(memories, [&](const OrtMemoryInfo& info) {
    return info.device.memory == type && info.allocator != OrtReadOnlyAllocator;
  });
  return found != memories.end() ? &*found : nullptr;
}

Factory::Factory(Table table) : table_(std::move(table)) {
  require(
      table_->ort_version_supported >= 23,
      "it is for version {} of onnxruntime's API, where plug-ins need 23 or later; get a newer one",
      table_->ort_version_supported);
  name_ = table_->GetName(table_.get());
  std::array<OrtEpDevice*, kMaxEpDevices> found = {};
  size_t count = 0;
  OrtStatus* status =
      table_->GetSupportedDevices(table_.get(), hardware_devices().data(),
                                  hardware_devices().size(), found.data(), found.size(), &count);
  for (OrtEpDevice* device : std::span(found).first(std::min(count, found.size()))) {
    if (device != nullptr) devices_.emplace_back(device)->factory = this;
  }
  check(status);
}

std::shared_ptr<OrtAllocator> Factory::create_allocator(const OrtMemoryInfo& memory,
                                                        const std::shared_ptr<OrtEp>& provider) {
  OrtAllocator* allocator = nullptr;
  if (provider && provider->CreateAllocator != nullptr) {
    check(provider->CreateAllocator(provider.get(), &memory, &allocator));
  } else if (table_->CreateAllocator != nullptr) {
    check(table_->CreateAllocator(table_.get(), &memory, nullptr, &allocator));
  }
  if (allocator == nullptr) return nullptr;
  return {allocator, [self = shared_from_this(), provider](OrtAllocator* own) {
            self->table_->ReleaseAllocator(self->table_.get(), own);
          }};
}

std::shared_ptr<Device> Factory::create_device(const OrtEpDevice& device,
                                               const std::shared_ptr<OrtEp>& provider) {
  const OrtMemoryInfo* memory = device.memory(OrtDeviceMemoryType_DEFAULT);
  if (memory == nullptr || memory->device.is_host_readable()) return host_device();
  std::shared_ptr<OrtAllocator> allocator = create_allocator(*memory, provider);
  OrtDataTransferImpl* made = nullptr;
  if (table_->CreateDataTransfer != nullptr) check(table_->CreateDataTransfer(table_.get(), &made));
  const std::shared_ptr<OrtDataTransferImpl> transfer(
      made, [self = shared_from_this()](OrtDataTransferImpl* own) {
        if (own != nullptr) own->Release(own);
      });
  if (!allocator || made == nullptr) {
    fail(ErrorCode::kFail, "{} has the memory '{}', but gives no {} for it", name_, memory->name,
         allocator ? "data transfer" : "allocator");
  }
  std::function<void()> wait;
  if (provider && provider->ort_version_supported >= 25 && provider->Sync != nullptr)
    wait = [provider] { check(provider->Sync(provider.get())); };
  return std::make_shared<PlugInDevice>(*memory, std::move(allocator), transfer, std::move(wait));
}

Instance Instance::create(Factory& factory, ProviderOptions options) {
  const auto ids = options.extract("device_id");
  const std::vector<const OrtEpDevice*> devices = chosen_devices(factory, ids ? ids.mapped() : "0");
  const auto owned = std::make_shared<OwnedProvider>();
  owned->factory = factory.shared_from_this();

  // A plug-in reads its options among the session's config entries.
  const std::string prefix = frontend::provider_entry_prefix(factory.name());
  Entries& entries = owned->options.config_entries;
  for (const auto& [key, value] : options) entries.emplace(prefix + key, value);
  std::vector<const OrtHardwareDevice*> hardware;
  std::vector<const OrtKeyValuePairs*> metadata;
  for (const OrtEpDevice* device : devices) {
    hardware.push_back(device->hardware);
    metadata.push_back(&device->metadata);
    for (const auto& [key, value] : device->options.entries()) entries.emplace(prefix + key, value);
  }
  OrtEpFactory& table = factory.table();
  check(table.CreateEp(&table, hardware.data(), metadata.data(), devices.size(), &owned->options,
                       &owned->logger, &owned->table));
  if (owned->table == nullptr) fail(ErrorCode::kFail, "its factory made no provider");
  const std::shared_ptr<OrtEp> provider(owned, owned->table);
  return {provider,
          {owned->logger, entries, factory.create_device(*devices[0], provider), provider.get()}};
}

void serve_ep_devices() {
  serve<&OrtEpApi::CreateEpDevice>([](OrtEpFactory& factory, const OrtHardwareDevice& hardware,
                                      const OrtKeyValuePairs* metadata,
                                      const OrtKeyValuePairs* options, OrtEpDevice*& out) {
    Entries about = entries_of(metadata);
    if (factory.ort_version_supported >= 23 && factory.GetVersion != nullptr)
      about["version"] = factory.GetVersion(&factory);
    out = new OrtEpDevice{factory.GetName(&factory), factory.GetVendor(&factory), &hardware,
                          OrtKeyValuePairs(about), OrtKeyValuePairs(entries_of(options))};
  });
  serve<&OrtEpApi::ReleaseEpDevice>([](OrtEpDevice* device) { delete device; });
  serve<&OrtEpApi::EpDevice_AddAllocatorInfo>(
      [](OrtEpDevice& device, const OrtMemoryInfo& memory) { device.memories.push_back(memory); });
  using Offered = const OrtEpDevice;
  serve<&OrtApi::EpDevice_EpName>([](Offered& device) { return device.provider.c_str(); });
  serve<&OrtApi::EpDevice_EpVendor>([](Offered& device) { return device.vendor.c_str(); });
  serve<&OrtApi::EpDevice_EpMetadata>([](Offered& device) { return &device.metadata; });
  serve<&OrtApi::EpDevice_EpOptions>([](Offered& device) { return &device.options; });
  serve<&OrtApi::EpDevice_Device>([](Offered& device) { return device.hardware; });
  serve<&OrtApi::EpDevice_MemoryInfo>(
      [](Offered& device, OrtDeviceMemoryType type) { return device.memory(type); });
}

}  // namespace onward::ort
