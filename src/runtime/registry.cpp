#include "runtime/registry.h"

#include <algorithm>

namespace onward {

void ProviderRegistry::add(std::string name, Factory factory) {
  factories_.emplace_back(std::move(name), std::move(factory));
}

Strings ProviderRegistry::names() const {
  Strings names;
  for (const auto& entry : factories_) names.push_back(entry.first);
  return names;
}

Providers ProviderRegistry::create(
    const std::vector<std::pair<std::string, Options>>& wanted) const {
  const auto make = [&](std::string_view name, const Options& options) {
    const auto it =
        std::ranges::find_if(factories_, [&](const auto& f) { return f.first == name; });
    require(it != factories_.end(), "there is no provider '{}'; expected one of {}", name,
            join(names()));
    return it->second(options);
  };
  Providers providers;
  for (const auto& [name, options] : wanted) {
    providers.push_back(make(name, options));
    if (name == kCpuProviderName) return providers;  // It leaves nothing for those after it.
  }
  providers.push_back(make(kCpuProviderName, {}));
  return providers;
}

}  // namespace onward
