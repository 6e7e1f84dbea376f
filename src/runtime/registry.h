// Providers by name.
#pragma once

#include "runtime/provider.h"

namespace onward {

constexpr std::string_view kCpuProviderName = "CPUExecutionProvider";

class ProviderRegistry {
 public:
  using Options = std::map<std::string, std::string>;
  using Factory = std::function<std::shared_ptr<const Provider>(const Options&)>;

  /// Add them in order of preference, the CPU's last.
  void add(std::string name, Factory factory);
  Strings names() const;

  /// The named providers, in that order, and then the CPU's. Throws if a name is unknown.
  Providers create(const std::vector<std::pair<std::string, Options>>& wanted = {}) const;

 private:
  std::vector<std::pair<std::string, Factory>> factories_;
};

}  // namespace onward
