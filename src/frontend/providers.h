// Which providers there are, whether they work here, and which of them a session gets.
#pragma once

#include "frontend/warnings.h"
#include "runtime/registry.h"
#include "runtime/session.h"

namespace onward::frontend {

/// How a binding finds the plug-ins that its language's packages have installed. Each is loaded
/// only when someone asks about it.
struct InstalledPlugIns {
  /// Lists the names of their providers.
  std::function<Strings()> names;
  /// Registers the library of one. If that fails, it says why.
  std::function<std::optional<ProviderStatus>(const std::string& name)> load;
};
/// A binding calls this as it starts, before any other thread can ask about a provider.
void set_installed_plug_ins(InstalledPlugIns plug_ins);

/// Lists the providers of this build and of the plug-ins, whether or not they work here.
Strings all_provider_names();

// These two are as the registry's `status` and `listing`, except that they load a plug-in if need
// be, and report an unknown name as a provider that does not work.

ProviderStatus provider_status(const std::string& name);
ProviderStatus provider_listing(const std::string& name);

/// Keeps the first mention of each provider that works, and adds the CPU's if it is not named. One
/// that does not work is an error if `is_strict`, and is otherwise left out with a warning.
ProviderRegistry::Wanted choose_providers(const ProviderRegistry::Wanted& wanted, bool is_strict,
                                          Warn warn);

/// Returns the device that a provider has for this `device_id`. Throws if it does not work.
std::shared_ptr<Device> open_device(const std::string& provider, int index);

/// Lists a session's providers, without the internal one that runs users' operators.
Strings provider_names(const Session& session);

}  // namespace onward::frontend
