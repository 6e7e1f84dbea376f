// Providers by name.
#pragma once

#include "base/system/log.h"
#include "base/system/mutex.h"
#include "runtime/provider.h"

namespace onward {

constexpr std::string_view kCpuProviderName = "CPUExecutionProvider";

using ProviderOptions = std::map<std::string, std::string>;

/// A ProviderStatus says whether a provider works on this machine.
struct ProviderStatus {
  /// Describes the devices that it can use. With none, it does not work.
  Strings devices = {};
  /// Holds the paths of the libraries that it loaded.
  Strings libraries = {};
  /// If it does not work, these say why not, and what the user can do.
  std::string reason = {};
  std::string remedy = {};
  /// Says what is amiss although it works, such as a missing library that would be faster.
  Strings warnings = {};

  bool works() const { return !devices.empty(); }
  /// Throws, with the reason and the remedy, unless it works.
  void require_working(std::string_view name) const;
};

/// Calls `probe` to fill in a status, and turns what it throws into the reason.
ProviderStatus probed(FunctionRef<void(ProviderStatus&)> probe);

/// This matters for a driver that cannot be used in the child of a fork, once the parent has
/// started it.
enum class DriverState : uint8_t { kAbsent, kIdle, kRunning };

struct ProviderSource {
  std::string name;
  /// May load a vendor's libraries, so it is called only when someone asks about this provider.
  std::function<ProviderStatus()> status;
  /// This is called only if the provider works. It throws if an option is wrong.
  std::function<std::shared_ptr<const Provider>(const ProviderOptions&)> create;
  /// It is set if `status` starts such a driver. It does not start it itself.
  std::function<DriverState()> driver_state = {};
};

/// A ProviderRegistry knows providers by name, and is thread-safe.
class ProviderRegistry {
 public:
  using Wanted = std::vector<std::pair<std::string, ProviderOptions>>;

  explicit ProviderRegistry(ProviderSource cpu) { sources_.push_back(std::move(cpu)); }

  /// It comes after the earlier ones, and before the CPU's. Throws if its name is taken.
  void add(ProviderSource source);
  /// Providers that were made from it go on working.
  void remove(std::string_view name);
  /// Returns the providers' names, in order of preference.
  Strings names() const;

  // These throw if a name is unknown.

  /// Returns the status of a provider that is about to be used. It starts the driver.
  ProviderStatus status(std::string_view name) const;
  /// Gives the same answer, for a provider that may never be used. A driver that would spoil later
  /// forks is asked in a child process.
  ProviderStatus listing(std::string_view name) const;
  /// Makes the named providers, in that order, and then the CPU's. Throws if one does not work.
  Providers create(const Wanted& wanted) const;

 private:
  ProviderSource find(std::string_view name) const;
  bool is_any_driver_running() const;

  mutable Mutex mutex_;
  std::vector<ProviderSource> sources_;
  /// Holds what child processes have answered. An empty entry is for a provider that this process
  /// has asked itself.
  mutable std::map<std::string, std::optional<ProviderStatus>> listings_;
};

}  // namespace onward
