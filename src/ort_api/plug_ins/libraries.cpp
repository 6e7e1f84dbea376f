#include "ort_api/plug_ins/libraries.h"

#include <algorithm>
#include <mutex>

#include "base/system/path.h"
#include "base/system/shared_library.h"
#include "frontend/plug_ins/providers.h"
#include "ort_api/objects/serve.h"
#include "ort_api/plug_ins/provider.h"
#include "providers/builtin.h"

namespace onward::ort {
namespace {

constexpr size_t kMaxFactories = 16;

struct PlugInLibrary {
  std::set<std::string> names;
  /// This identifies the library, by whichever path it was opened.
  CreateEpFactories* entry;
  std::vector<std::shared_ptr<Factory>> factories = {};
  /// Holds the memory that callers can put tensors in, outside any session.
  std::vector<std::shared_ptr<Device>> shared_devices = {};
};

/// It is never destroyed, since a plug-in's own statics may be gone by then.
struct PlugInLibraries {
  std::mutex mutex;
  std::vector<PlugInLibrary> list;
};

PlugInLibraries& plug_in_libraries() {
  static auto* const libraries = new PlugInLibraries;
  return *libraries;
}

std::vector<std::shared_ptr<Factory>> create_factories(const std::string& name,
                                                       const SharedLibrary& library) {
  auto* const release_factory = library.find<ReleaseEpFactory>("ReleaseEpFactory");
  require(release_factory != nullptr, "it has CreateEpFactories, but no ReleaseEpFactory");
  static const auto* const logger = new OrtLogger;
  std::array<OrtEpFactory*, kMaxFactories> made = {};
  size_t count = 0;
  check(library.find<CreateEpFactories>("CreateEpFactories")(
      name.c_str(), &plug_in_api_base(), logger, made.data(), made.size(), &count));
  std::vector<Factory::Table> tables;
  for (OrtEpFactory* table : std::span(made).first(std::min(count, made.size())))
    tables.emplace_back(table, [=](OrtEpFactory* own) { release(release_factory(own)); });
  std::vector<std::shared_ptr<Factory>> factories;
  for (Factory::Table& table : tables) {
    if (table) factories.push_back(std::make_shared<Factory>(std::move(table)));
  }
  return factories;
}

ProviderStatus status_of(const Factory& factory, const std::string& path) {
  constexpr std::array kKinds = {"CPU", "GPU", "NPU"};
  ProviderStatus status = {.libraries = {path}};
  for (const auto& device : factory.devices()) {
    const OrtHardwareDevice& hardware = *device->hardware;
    status.devices.push_back(text("{}{}{}", hardware.vendor, hardware.vendor.empty() ? "" : " ",
                                  kKinds.at(hardware.type)));
  }
  if (status.works()) return status;
  status.reason = "its plug-in can use none of this machine's processors";
  status.remedy = text("check the device's driver, and see the manual of '{}'", path);
  return status;
}

void remove_providers(std::span<const std::shared_ptr<Factory>> factories) {
  for (const auto& factory : factories) provider_registry().remove(factory->name());
}

void add_providers(std::span<const std::shared_ptr<Factory>> factories, const std::string& path) {
  for (size_t i = 0; i < factories.size(); ++i) {
    const auto& factory = factories[i];
    try {
      provider_registry().add({factory->name(),
                               [status = status_of(*factory, path)] { return status; },
                               [factory](const ProviderOptions& options) {
                                 return make_plug_in_provider(*factory, options);
                               }});
    } catch (const Error&) {
      remove_providers(factories.first(i));
      throw;
    }
  }
}

void load(PlugInLibrary& library, const std::string& name, const SharedLibrary& file) {
  library.factories = create_factories(name, file);
  for (const auto& factory : library.factories) {
    for (const auto& device : factory->devices()) {
      const auto shared =
          std::dynamic_pointer_cast<PlugInDevice>(factory->create_device(*device, nullptr));
      if (!shared) continue;
      library.shared_devices.push_back(shared);
      offer_device(shared);
    }
  }
  add_providers(library.factories, file.path());
}

}  // namespace

bool register_provider_library(const std::string& name, const Path& path) {
  const SharedLibrary file(path);
  auto* const entry = file.find<CreateEpFactories>("CreateEpFactories");
  if (entry == nullptr) {
    frontend::register_provider_library(path);
    return false;
  }
  auto& [mutex, list] = plug_in_libraries();
  const std::lock_guard lock(mutex);
  for (const PlugInLibrary& other : list) {
    require(other.entry == entry || !other.names.contains(name),
            "another library is registered as '{}' already; choose another name", name);
  }
  if (const auto known = std::ranges::find(list, entry, &PlugInLibrary::entry);
      known != list.end()) {
    known->names.insert(name);
    return true;
  }
  PlugInLibrary library = {{name}, entry};
  with_context([&] { load(library, name, file); },
               [&] { return text("cannot register the plug-in '{}'", to_utf8(path)); });
  list.push_back(std::move(library));
  return true;
}

void unregister_provider_library(const std::string& name) {
  auto& [mutex, list] = plug_in_libraries();
  const std::lock_guard lock(mutex);
  const auto library = std::ranges::find_if(
      list, [&](const PlugInLibrary& each) { return each.names.contains(name); });
  require(library != list.end(), "no plug-in for onnxruntime is registered as '{}'", name);
  library->names.erase(name);
  if (!library->names.empty()) return;
  remove_providers(library->factories);
  list.erase(library);
}

std::vector<const OrtEpDevice*> ep_devices() {
  static const auto* const cpu =
      new OrtEpDevice{.provider = std::string(kCpuProviderName),
                      .vendor = "Onward",
                      .hardware = hardware_devices()[0],
                      .metadata = OrtKeyValuePairs(Entries{{"version", ONWARD_VERSION}}),
                      .memories = {OrtMemoryInfo()}};
  std::vector<const OrtEpDevice*> devices = {cpu};
  const std::lock_guard lock(plug_in_libraries().mutex);
  for (const PlugInLibrary& library : plug_in_libraries().list) {
    for (const auto& factory : library.factories) {
      for (const auto& device : factory->devices()) devices.push_back(device.get());
    }
  }
  return devices;
}

ProviderRegistry::Wanted::value_type provider_for(std::span<const OrtEpDevice* const> devices,
                                                  ProviderOptions options) {
  require(!devices.empty(), "expected at least one device");
  const std::vector<const OrtEpDevice*> known = ep_devices();
  Strings ids;
  for (const OrtEpDevice* device : devices) {
    require(std::ranges::count(known, device) > 0,
            "expected a device of a plug-in that is still registered");
    require(device->provider == devices[0]->provider,
            "expected devices of one provider, got those of {} and {}", devices[0]->provider,
            device->provider);
    if (device->factory == nullptr) continue;
    const auto& siblings = device->factory->devices();
    const auto own = std::ranges::find(siblings, device, &std::unique_ptr<OrtEpDevice>::get);
    ids.push_back(std::to_string(own - siblings.begin()));
  }
  if (!ids.empty()) options["device_id"] = join(ids, ",");
  return {devices[0]->provider, std::move(options)};
}

std::vector<const OrtEpDevice*> devices_preferred_by(OrtExecutionProviderDevicePolicy policy) {
  const bool wants_gpu = policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ||
                         policy == OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE;
  const bool wants_npu = policy == OrtExecutionProviderDevicePolicy_PREFER_NPU ||
                         policy == OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY ||
                         policy == OrtExecutionProviderDevicePolicy_MIN_OVERALL_POWER;
  const OrtHardwareDeviceType wanted = wants_gpu   ? OrtHardwareDeviceType_GPU
                                       : wants_npu ? OrtHardwareDeviceType_NPU
                                                   : OrtHardwareDeviceType_CPU;
  for (const OrtEpDevice* device : ep_devices()) {
    if (device->factory != nullptr && device->hardware->type == wanted) return {device};
  }
  return {};
}

}  // namespace onward::ort
