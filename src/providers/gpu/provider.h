// The provider that CUDA and OpenCL share.
#pragma once

#include "providers/gpu/device/device.h"
#include "runtime/provider.h"

namespace onward::gpu {

struct Settings {
  std::string_view name;
  std::shared_ptr<GpuDevice> device;
  size_t memory_limit = SIZE_MAX;
  /// This applies to float32 products, unless the session asks for bfloat16.
  Rounding rounding = Rounding::kNone;
  /// Says whether the driver's products heed Rounding::kBFloat16.
  bool has_bf16_products = false;
  std::function<void()> begin_run = {};
};

std::shared_ptr<const Provider> make_provider(Settings settings);

}  // namespace onward::gpu
