// The process's providers.

#include "base/system/shared_library.h"
#include "bindings/python/bindings.h"
#include "check/check.h"
#include "ort_api/plug_ins/libraries.h"
#include "ort_api/tables.h"
#include "providers/builtin.h"

namespace onward::python {
namespace {

nb::list texts_of(const Strings& strings) {
  nb::list list;
  for (const std::string& each : strings) list.append(to_text(each));
  return list;
}

template <ProviderStatus (*kAsk)(const std::string&)>
nb::dict status_of(const std::string& name) {
  ProviderStatus status;
  {
    const Unlocked unlocked;
    status = kAsk(name);
  }
  nb::dict entry;
  entry["devices"] = texts_of(status.devices);
  entry["libraries"] = texts_of(status.libraries);
  entry["reason"] = to_text(status.reason);
  entry["remedy"] = to_text(status.remedy);
  entry["warnings"] = texts_of(status.warnings);
  return entry;
}

/// `load` returns None, or the reason and the remedy for a plug-in that does not load.
void set_installed_plug_ins(nb::object names, nb::object load) {
  frontend::set_installed_plug_ins({
      .names =
          [held = shared(std::move(names))] {
            const Locked locked;
            return nb::cast<Strings>((*held)());
          },
      .load = [held = shared(std::move(load))](
                  const std::string& name) -> std::optional<ProviderStatus> {
        const Locked locked;
        const nb::object failure = (*held)(name);
        if (failure.is_none()) return std::nullopt;
        return ProviderStatus{.reason = to_bytes(failure[0]), .remedy = to_bytes(failure[1])};
      },
  });
}

nb::dict entries_of(const ort::OrtKeyValuePairs& pairs) {
  nb::dict entries;
  for (const auto& [key, value] : pairs.entries()) entries[to_text(key)] = to_text(value);
  return entries;
}

/// Python holds each device's address, which `provider_for` checks before it is followed.
nb::list ep_devices() {
  nb::list devices;
  for (const ort::OrtEpDevice* device : ort::ep_devices()) {
    const ort::OrtHardwareDevice& hardware = *device->hardware;
    devices.append(nb::make_tuple(
        reinterpret_cast<uintptr_t>(device), to_text(device->provider), to_text(device->vendor),
        entries_of(device->metadata), entries_of(device->options),
        nb::make_tuple(static_cast<int>(hardware.type), hardware.vendor_id,
                       to_text(hardware.vendor), hardware.device_id,
                       entries_of(hardware.metadata))));
  }
  return devices;
}

auto provider_for_devices(const std::vector<uintptr_t>& addresses, const ProviderOptions& options) {
  std::vector<const ort::OrtEpDevice*> devices;
  devices.reserve(addresses.size());
  for (const uintptr_t address : addresses)
    devices.push_back(reinterpret_cast<const ort::OrtEpDevice*>(address));
  return ort::provider_for(devices, options);
}

nb::dict entry_of(const check::Result& result) {
  nb::list work;
  for (const check::Piece& piece : result.work) {
    nb::dict entry;
    entry["op"] = to_text(piece.op);
    entry["nodes"] = piece.nodes;
    entry["by"] = texts_of(piece.by);
    entry["refusal"] = to_text(piece.refusal);
    work.append(entry);
  }
  nb::dict entry;
  entry["name"] = result.name;
  entry["dtype"] = to_string(result.dtype);
  entry["failure"] = to_text(result.failure);
  entry["error"] = result.error;
  entry["ms"] = result.milliseconds;
  entry["cpu_ms"] = result.cpu_milliseconds;
  entry["work"] = work;
  return entry;
}

void check_providers(const Config& config, bool benchmarks, bool strict,
                     const nb::callable& report) {
  const Unlocked unlocked;
  check::check_providers(config.session_config().providers, {benchmarks, strict},
                         [&](const check::Result& result) {
                           const Locked locked;
                           report(entry_of(result));
                         });
}

}  // namespace

void bind_providers(nb::module_& module) {
  module.def("set_installed_plug_ins", set_installed_plug_ins);
  module.def("provider_names", [] { return provider_registry().names(); });
  module.def("all_provider_names", frontend::all_provider_names);
  module.def("provider_status", status_of<frontend::provider_status>);
  module.def("provider_listing", status_of<frontend::provider_listing>);
  module.def("register_provider_library", ort::register_provider_library);
  module.def("unregister_provider_library", ort::unregister_provider_library);
  module.def("ep_devices", ep_devices);
  module.def("provider_for_devices", provider_for_devices);
  module.def("missing_ort_functions", ort::missing_functions);
  module.def("set_package_folders", set_package_folders);
  module.def("check_providers", check_providers);
}

}  // namespace onward::python
