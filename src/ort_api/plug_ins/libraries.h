// The process's plug-in libraries, and the choice among their devices.
#pragma once

#include "ort_api/plug_ins/factory.h"

namespace onward::ort {

/// Adds the providers of a library that was built with onward/provider.h, or for onnxruntime. They
/// go by the names that the library gives. `name` is for unregistering it. The same library may be
/// given again. Returns whether it is one for onnxruntime, since only those can be unregistered.
bool register_provider_library(const std::string& name, const std::filesystem::path& path);
/// Sessions that use its providers go on working. The library itself stays loaded.
void unregister_provider_library(const std::string& name);

/// Lists the CPU's own entry, and then those of the plug-ins. Each lasts while its library is
/// registered.
std::vector<const OrtEpDevice*> ep_devices();

/// Returns the provider that these devices share, with the options that select them.
ProviderRegistry::Wanted::value_type provider_for(std::span<const OrtEpDevice* const> devices,
                                                  ProviderOptions options);

/// Returns the plug-in's device that the policy prefers, if there is one.
std::vector<const OrtEpDevice*> devices_preferred_by(OrtExecutionProviderDevicePolicy policy);

}  // namespace onward::ort
