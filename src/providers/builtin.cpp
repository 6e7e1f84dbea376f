#include "providers/builtin.h"

#include "providers/cpu/provider.h"
#include "providers/dml/provider.h"
#include "providers/gpu/drivers/cuda/source.h"
#include "providers/gpu/drivers/opencl/source.h"

namespace onward {
namespace {

ProviderSource cpu_source() {
  const auto status = [] {
    return ProviderStatus{
        {text("{} threads with {}", default_thread_count(), cpu::default_isa().name)}};
  };
  // onnxruntime's options for its CPU provider only tune its allocator.
  return {std::string(kCpuProviderName), status, [](const auto&) { return cpu::make_provider(); }};
}

}  // namespace

ProviderRegistry& provider_registry() {
  static ProviderRegistry& registry = []() -> ProviderRegistry& {
    auto& all = *new ProviderRegistry(cpu_source());
#ifdef ONWARD_CUDA
    all.add(gpu::cuda::source());
#endif
#ifdef ONWARD_DML
    all.add(dml::source());
#endif
#ifdef ONWARD_OPENCL
    all.add(gpu::opencl::source());
#endif
    return all;
  }();
  return registry;
}

}  // namespace onward
