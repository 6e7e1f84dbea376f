#include "runtime/registry.h"

#include <algorithm>
#include <sstream>

#include "base/system/child_process.h"
#include "base/system/shared_library.h"

namespace onward {
namespace {

constexpr std::chrono::seconds kListingLimit(60);

/// Each text is a letter for its field, its characters and a zero byte.
std::string serialize(const ProviderStatus& status) {
  std::string bytes;
  const auto add = [&](char field, const Strings& texts) {
    for (const std::string& each : texts) bytes += field + each + '\0';
  };
  add('d', status.devices);
  add('l', status.libraries);
  add('w', status.warnings);
  add('?', {status.reason});
  add('!', {status.remedy});
  return bytes;
}

ProviderStatus deserialize(const std::string& bytes) {
  ProviderStatus status;
  std::istringstream stream(bytes);
  for (std::string each; std::getline(stream, each, '\0');) {
    if (each[0] == 'd') status.devices.push_back(each.substr(1));
    if (each[0] == 'l') status.libraries.push_back(each.substr(1));
    if (each[0] == 'w') status.warnings.push_back(each.substr(1));
    if (each[0] == '?') status.reason = each.substr(1);
    if (each[0] == '!') status.remedy = each.substr(1);
  }
  return status;
}

}  // namespace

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

void ProviderRegistry::remove(std::string_view name) {
  const std::lock_guard lock(mutex_);
  std::erase_if(sources_, [&](const ProviderSource& source) { return source.name == name; });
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

ProviderStatus ProviderRegistry::status(std::string_view name) const {
  const ProviderSource source = find(name);
  {
    const std::lock_guard lock(mutex_);
    listings_[source.name].reset();
  }
  return source.status();
}

// One running driver has spoiled forks already, and a child may then fail to start another, since
// NVIDIA's OpenCL is built on its CUDA.
bool ProviderRegistry::is_any_driver_running() const {
  return std::ranges::any_of(names(), [&](const std::string& name) {
    const ProviderSource source = find(name);
    return source.driver_state && source.driver_state() == DriverState::kRunning;
  });
}

ProviderStatus ProviderRegistry::listing(std::string_view name) const {
  const ProviderSource source = find(name);
  bool is_started = false;
  {
    const std::lock_guard lock(mutex_);
    if (const auto it = listings_.find(source.name); it != listings_.end()) {
      if (const std::optional<ProviderStatus>& known = it->second) return *known;
      is_started = true;
    }
  }
  if (is_started || !source.driver_state || source.driver_state() != DriverState::kIdle ||
      is_any_driver_running()) {
    return status(name);
  }
  const auto answer =
      os::in_child_process([&] { return serialize(source.status()); }, kListingLimit);
  if (!answer) {
    return {.reason = "a driver crashed or hung when it was asked for its devices",
            .remedy = "install that driver again, or remove it"};
  }
  ProviderStatus found = deserialize(*answer);
  const std::lock_guard lock(mutex_);
  listings_.try_emplace(source.name, found);
  return found;
}

Providers ProviderRegistry::create(const Wanted& wanted) const {
  Providers providers;
  for (const auto& entry : wanted) {
    const std::string& name = entry.first;
    const ProviderSource source = find(name);
    status(name).require_working(name);
    providers.push_back(
        with_context([&] { return source.create(entry.second); }, [&] { return name; }));
    if (name == kCpuProviderName) return providers;  // It leaves nothing for those after it.
  }
  providers.push_back(find(kCpuProviderName).create({}));
  return providers;
}

}  // namespace onward
