// Which CUDA devices and libraries this machine has.

#include "providers/gpu/drivers/cuda/source.h"

#include <algorithm>
#include <array>

#include "providers/common/options.h"
#include "providers/gpu/drivers/cuda/compiler.h"
#include "providers/gpu/drivers/cuda/driver.h"
#include "providers/gpu/provider.h"

namespace onward::gpu::cuda {
namespace {

constexpr std::string_view kName = "CUDAExecutionProvider";
constexpr size_t kFirstCudnnFromTuring = 9'11'00;

std::string capability_text(int capability) {
  return text("{}.{}", capability / 10, capability % 10);
}

/// It makes no context, which would take memory on the GPU.
struct Machine {
  Machine() : status(probed([this](ProviderStatus& found) { probe(found); })) {}

  void probe(ProviderStatus& found) {
    found.libraries.push_back(api.load_driver());
    const Result result = api.cuInit(0);
    if (result == Result::kNotInitialized) {
      throw Unavailable{"NVIDIA's driver was started before this process was forked",
                        "start processes with 'spawn', or first use CUDA after the fork"};
    }
    int count = 0;
    if (result == Result::kSuccess) ONWARD_CUDA_CALL(api, cuDeviceGetCount, &count);
    if (count == 0) {
      throw Unavailable{result == Result::kSuccess || result == Result::kNoDevice
                            ? "NVIDIA's driver finds no GPU"
                            : text("NVIDIA's driver does not start: {}", api.name_of(result)),
                        "check nvidia-smi and CUDA_VISIBLE_DEVICES"};
    }
    for (int ordinal = 0; ordinal < count; ++ordinal) found.devices.push_back(add_device(ordinal));

    const int major = load_compiler(found);
    for (DeviceFacts& device : devices) {
      device.target = target_for(api, device.capability);
      device.version = std::min(driver_version, compiler_version());
      if (device.target == 0)
        found.devices[device.ordinal] += ", which this NVRTC cannot compile for";
    }
    if (std::ranges::count(devices, 0, &DeviceFacts::target) == count)
      throw Unavailable{text("the only GPUs are: {}", join(found.devices, "; ")),
                        "install an NVRTC that knows them"};
    found.libraries.push_back(api.load_cublas(major));
    probe_cudnn(found, major);
  }

  int compiler_version() const {
    int major = 0;
    int minor = 0;
    ONWARD_CUDA_CALL(api, nvrtcVersion, &major, &minor);
    return 1000 * major + 10 * minor;
  }

  /// Only convolutions use it, and our own kernels can stand in, so CUDA works without it.
  void probe_cudnn(ProviderStatus& found, int major) {
    std::string trouble;
    try {
      found.libraries.push_back(api.load_cudnn(major));
      require_cudnn_to_suit(major);
    } catch (const Unavailable& missing) {
      trouble = text("{}; {}", missing.reason, missing.remedy);
      found.warnings.push_back("convolutions are slower without cuDNN: " + trouble);
    }
    for (DeviceFacts& device : devices) {
      device.cudnn_trouble = trouble;
      if (!trouble.empty() || device.capability >= kTuring ||
          api.cudnnGetVersion() < kFirstCudnnFromTuring) {
        continue;
      }
      device.cudnn_trouble = text(
          "cuDNN has dropped compute capability {}; install one that has it with: pip install "
          "\"nvidia-cudnn-cu12<9.11\"",
          capability_text(device.capability));
      found.warnings.push_back(
          text("convolutions are slower on device {}: {}", device.ordinal, device.cudnn_trouble));
    }
  }

  /// The wheels for CUDA 12 and 13 write the same files, so this may be either. One for another
  /// CUDA than ours serves if the driver takes it and it has its own cuBLASLt, without which it
  /// would abort the process.
  void require_cudnn_to_suit(int major) const {
    const auto own = static_cast<int>(api.cudnnGetCudartVersion() / 1000);
    if (own == major) return;
    const Unavailable mismatch = {
        text("this cuDNN is for CUDA {}, but the other libraries are for CUDA {}", own, major),
        text("run: pip uninstall nvidia-cudnn-cu12 nvidia-cudnn-cu13, and then {}",
             how_to_install(major))};
    if (own > driver_version / 1000) throw Unavailable(mismatch);
    try {
      Api().load_cublas(own);
    } catch (const Unavailable&) {
      throw Unavailable(mismatch);
    }
  }

  /// Returns it in words.
  std::string add_device(int ordinal) {
    int handle = 0;
    ONWARD_CUDA_CALL(api, cuDeviceGet, &handle, ordinal);
    const auto attribute = [&](Attribute which) {
      int value = 0;
      ONWARD_CUDA_CALL(api, cuDeviceGetAttribute, &value, which, handle);
      return value;
    };
    const int capability = 10 * attribute(Attribute::kMajor) + attribute(Attribute::kMinor);
    devices.push_back({ordinal, handle, capability, attribute(Attribute::kMultiprocessors)});
    std::array<char, 256> name = {};
    size_t bytes = 0;
    ONWARD_CUDA_CALL(api, cuDeviceGetName, name.data(), name.size() - 1, handle);
    ONWARD_CUDA_CALL(api, cuDeviceTotalMem_v2, &bytes, handle);
    return text("{}, {} MiB, compute capability {}", name.data(), bytes >> 20,
                capability_text(capability));
  }

  /// Loads the compiler of the newest CUDA that is installed, and that suits the driver and the
  /// GPUs. Returns that version.
  int load_compiler(ProviderStatus& found) {
    ONWARD_CUDA_CALL(api, cuDriverGetVersion, &driver_version);
    if (driver_version < 12000) {
      throw Unavailable{text("NVIDIA's driver is for CUDA {}.{}", driver_version / 1000,
                             driver_version % 1000 / 10),
                        "update it to one for CUDA 12 or later"};
    }
    const bool takes_13 =
        driver_version >= 13000 &&
        std::ranges::max(devices, {}, &DeviceFacts::capability).capability >= kTuring;
    std::optional<Unavailable> first;
    for (int major = takes_13 ? 13 : 12; major >= 12; --major) {
      try {
        found.libraries.push_back(api.load_nvrtc(major));
        return major;
      } catch (const Unavailable& missing) {
        if (!first) first = missing;
      }
    }
    throw Unavailable(first.value());
  }

  Api api;
  int driver_version = 0;
  std::vector<DeviceFacts> devices;
  int64_t process = os::process_id();
  ProviderStatus status;
};

const Machine& machine() {
  static const Machine& found = *new Machine;
  return found;
}

/// Another library, such as PyTorch, may have started the driver.
DriverState driver_state() {
  Api api;
  try {
    api.load_driver();
  } catch (const Unavailable&) {
    return DriverState::kAbsent;
  }
  int count = 0;
  const Result result = api.cuDeviceGetCount(&count);
  if (result == Result::kSuccess) return DriverState::kRunning;
  return result == Result::kNotInitialized ? DriverState::kIdle : DriverState::kAbsent;
}

std::shared_ptr<const Provider> create(const ProviderOptions& given) {
  const Machine& found = machine();
  if (found.process != os::process_id()) refuse_after_fork("cuda");
  OptionReader options(given);
  const DeviceFacts& facts = found.devices[read_device_id(options, found.devices.size())];
  require(facts.target != 0,
          "this NVRTC cannot compile for compute capability {}; choose another device_id",
          capability_text(facts.capability));
  Settings settings = {kName};
  settings.memory_limit = options.number("gpu_mem_limit", SIZE_MAX);
  settings.has_bf16_products = facts.capability >= kAmpere;
  settings.has_fp16_products = facts.capability >= kVolta;
  if (options.flag("use_tf32", false) && facts.capability >= kAmpere)
    settings.rounding = Rounding::kTf32;
  settings.replays = options.flag("enable_cuda_graph", true);
  const auto stream = reinterpret_cast<Handle>(options.number("user_compute_stream", 0));
  options.ignore({"arena_extend_strategy", "cudnn_conv1d_pad_to_nc1d", "cudnn_conv_algo_search",
                  "cudnn_conv_use_max_workspace", "do_copy_in_default_stream",
                  "enable_skip_layer_norm_strict_mode", "fuse_conv_bias", "gpu_external_alloc",
                  "gpu_external_empty_cache", "gpu_external_free", "has_user_compute_stream",
                  "prefer_nhwc", "sdpa_kernel", "tunable_op_enable",
                  "tunable_op_max_tuning_duration_ms", "tunable_op_tuning_enable",
                  "use_ep_level_unified_stream"});
  options.finish();

  settings.device = GpuDevice::get("cuda", facts.ordinal,
                                   [&] { return std::make_unique<CudaDriver>(found.api, facts); });
  // A run ends by waiting for its own work, so this gives the order that sharing the stream would.
  if (stream != nullptr) {
    settings.begin_run = [device = settings.device, stream] {
      static_cast<CudaDriver&>(device->driver()).wait_for(stream);
    };
  }
  return make_provider(std::move(settings));
}

}  // namespace

ProviderSource source() {
  return {std::string(kName), [] { return machine().status; }, create, driver_state};
}

}  // namespace onward::gpu::cuda
