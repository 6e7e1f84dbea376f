#include "providers/builtin.h"

#include "providers/cpu/provider.h"

namespace onward {

const ProviderRegistry& builtin_providers() {
  static const ProviderRegistry registry = [] {
    ProviderRegistry all;
    // onnxruntime's options for its CPU provider only tune its allocator.
    all.add(std::string(kCpuProviderName), [](const auto&) { return cpu::make_provider(); });
    return all;
  }();
  return registry;
}

}  // namespace onward
