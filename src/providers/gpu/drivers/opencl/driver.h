#pragma once

#include "providers/gpu/device/driver.h"
#include "providers/gpu/drivers/opencl/api.h"

namespace onward::gpu::opencl {

/// `api` must outlive it.
std::unique_ptr<Driver> open_driver(const Api& api, Handle device);

}  // namespace onward::gpu::opencl
