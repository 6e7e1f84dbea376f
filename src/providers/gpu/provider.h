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
  /// These say whether the device has tensor cores for the type. Its products then heed
  /// Rounding::kBFloat16.
  bool has_bf16_products = false;
  bool has_fp16_products = false;
  /// Says whether to replay the plans that run again.
  bool replays = false;
  std::function<void()> begin_run = {};
};

std::shared_ptr<const Provider> make_provider(Settings settings);

}  // namespace onward::gpu
