#include "runtime/registry.h"

#include <algorithm>

#include "base/vendor_library.h"

namespace onward {

void ProviderStatus::require_working(std::string_view name) const {
  if (!works())
    fail(ErrorCode::kFail, "the provider '{}' is not available: {}; {}", name, reason, remedy);
}

ProviderStatus probed(FunctionRef<void(ProviderStatus&)> probe) {
  ProviderStatus status;
  try {
    probe(status);
  } catch (Unavailable& missing) {
    status = {
        {}, std::move(status.libraries), std::move(missing.reason), std::move(missing.remedy)};
  } catch (const Error& error) {
    status = {
        {}, std::move(status.libraries), error.what(), "check the installation of its driver"};
  }
  return status;
}

void ProviderRegistry::add(ProviderSource source) {
  const std::lock_guard lock(mutex_);
  require(std::ranges::count(sources_, source.name, &ProviderSource::name) == 0,
          "there is a provider '{}' already; give yours another name", source.name);
  sources_.insert(sources_.end() - 1, std::move(source));
}

Strings ProviderRegistry::names() const {
  const std::lock_guard lock(mutex_);
  Strings names;
  for (const ProviderSource& source : sources_) names.push_back(source.name);
  return names;
}

ProviderSource ProviderRegistry::find(std::string_view name) const {
  {
    const std::lock_guard lock(mutex_);
    const auto it = std::ranges::find(sources_, name, &ProviderSource::name);
    if (it != sources_.end()) return *it;
  }
  fail(ErrorCode::kInvalidArgument, "there is no provider '{}'; expected one of {}", name,
       join(names()));
}

Providers ProviderRegistry::create(const Wanted& wanted, bool strict, const Logger& logger) const {
  Providers providers;
  for (const auto& entry : wanted) {
    const std::string& name = entry.first;
    const ProviderSource source = find(name);
    if (const ProviderStatus status = source.status(); !status.works()) {
      if (strict) status.require_working(name);
      logger.write(Severity::kWarning,
                   "the provider '{}' is not available, and is left out: {}; {}", name,
                   status.reason, status.remedy);
      continue;
    }
    providers.push_back(
        with_context([&] { return source.create(entry.second); }, [&] { return name; }));
    if (name == kCpuProviderName) return providers;  // It leaves nothing for those after it.
  }
  providers.push_back(find(kCpuProviderName).create({}));
  return providers;
}

}  // namespace onward
