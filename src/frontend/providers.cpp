#include "frontend/providers.h"

#include <algorithm>

#include "providers/builtin.h"

namespace onward::frontend {
namespace {

/// It is never destroyed, since its functions may belong to an interpreter that has exited.
InstalledPlugIns& installed() {
  static auto* const plug_ins = new InstalledPlugIns{.names = [] { return Strings(); }};
  return *plug_ins;
}

bool contains(const Strings& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

/// Makes sure that the registry has this provider, or else says why it cannot.
std::optional<ProviderStatus> ensure_registered(const std::string& name) {
  if (contains(provider_registry().names(), name)) return std::nullopt;
  if (!contains(installed().names(), name)) {
    return ProviderStatus{.reason = "this Onward has no such provider",
                          .remedy = "use one of " + join(all_provider_names())};
  }
  if (auto failure = installed().load(name)) return failure;
  if (contains(provider_registry().names(), name)) return std::nullopt;
  return ProviderStatus{.reason = "its library gives another name",
                        .remedy = "name the entry point as that does"};
}

}  // namespace

void set_installed_plug_ins(InstalledPlugIns plug_ins) { installed() = std::move(plug_ins); }

Strings all_provider_names() {
  Strings names = provider_registry().names();
  for (const std::string& name : installed().names()) {
    if (!contains(names, name)) names.insert(names.end() - 1, name);  // The CPU's stays last.
  }
  return names;
}

ProviderStatus provider_status(const std::string& name) {
  const auto failure = ensure_registered(name);
  return failure ? *failure : provider_registry().status(name);
}

ProviderStatus provider_listing(const std::string& name) {
  const auto failure = ensure_registered(name);
  return failure ? *failure : provider_registry().listing(name);
}

ProviderRegistry::Wanted choose_providers(const ProviderRegistry::Wanted& wanted, bool is_strict,
                                          Warn warn) {
  ProviderRegistry::Wanted chosen;
  const auto add = [&](const std::string& name, const ProviderOptions& options) {
    if (std::ranges::none_of(chosen, [&](const auto& each) { return each.first == name; }))
      chosen.emplace_back(name, options);
  };
  for (const auto& [name, options] : wanted) {
    const ProviderStatus status = provider_status(name);
    if (is_strict) status.require_working(name);
    if (status.works()) {
      add(name, options);
    } else {
      warn(text("the provider '{}' is not available, and is left out: {}; {}", name, status.reason,
                status.remedy));
    }
  }
  add(std::string(kCpuProviderName), {});
  return chosen;
}

std::shared_ptr<Device> open_device(const std::string& provider, int index) {
  return provider_registry()
      .create({{provider, {{"device_id", std::to_string(index)}}}})[0]
      ->device();
}

Strings provider_names(const Session& session) {
  Strings names;
  for (const auto& provider : session.environment().providers()) {
    if (!provider->features().is_internal) names.emplace_back(provider->name());
  }
  return names;
}

}  // namespace onward::frontend
