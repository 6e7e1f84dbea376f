// Which OpenCL devices this machine has.

#include "providers/gpu/drivers/opencl/source.h"

#include <cstdlib>

#include "providers/common/options.h"
#include "providers/gpu/drivers/opencl/driver.h"
#include "providers/gpu/provider.h"

namespace onward::gpu::opencl {
namespace {

constexpr std::string_view kName = "OpenCLExecutionProvider";
constexpr const char* kInstallDriver =
    "install your GPU's OpenCL driver (on Debian or Ubuntu: intel-opencl-icd, or ROCm's for AMD)";

/// Returns what a listing function gives. `list` takes its last three arguments.
std::vector<Handle> handles_of(FunctionRef<Status(uint32_t, Handle*, uint32_t*)> list) {
  uint32_t count = 0;
  const Status status = list(0, nullptr, &count);
  if (status == kDeviceNotFound || status == kPlatformNotFound) return {};
  check(status, "list of devices");
  std::vector<Handle> handles(count);
  if (count > 0) check(list(count, handles.data(), nullptr), "list of devices");
  return handles;
}

/// Clients take the first provider that is available, and a CPU is far slower through OpenCL than
/// through its own provider.
bool wants_cpu() {
  const std::string kind = os::environment("ONWARD_OPENCL_DEVICE");
  if (kind.empty() || kind == "cpu" || kind == "gpu") return kind == "cpu";
  throw Unavailable{text("ONWARD_OPENCL_DEVICE is '{}'", kind), "set it to cpu or gpu"};
}

struct Machine {
  Machine() : status(probed([this](ProviderStatus& found) { probe(found); })) {}

  void probe(ProviderStatus& found) {
    takes_cpus = wants_cpu();
    found.libraries.push_back(api.load_opencl());
    for (Handle platform : handles_of(api.clGetPlatformIDs)) {
      // One broken driver must not hide the devices of the others.
      std::string driver = "a driver";
      try {
        driver = Api::text_of(
            [&](auto... rest) { return api.clGetPlatformInfo(platform, kPlatformName, rest...); });
        const auto list = [&](auto... rest) {
          return api.clGetDeviceIDs(platform, kAnyType, rest...);
        };
        for (Handle device : handles_of(list)) consider(device, driver, found);
      } catch (const Error& error) {
        found.warnings.push_back(text("{} is left out: {}", driver, error.what()));
        passed_over.push_back(found.warnings.back());
      }
    }
    if (!devices.empty()) return found.libraries.push_back(api.load_clblast());
    std::string remedy =
        takes_cpus
            ? "install PoCL (on Debian or Ubuntu: pocl-opencl-icd), or unset ONWARD_OPENCL_DEVICE"
            : kInstallDriver;
    if (has_cpu && !takes_cpus) remedy += ", or set ONWARD_OPENCL_DEVICE=cpu to test on the CPU";
    throw Unavailable{passed_over.empty() ? "no OpenCL driver offers a device"
                                          : text("no OpenCL device suits: {}", join(passed_over)),
                      remedy};
  }

  void consider(Handle device, const std::string& driver, ProviderStatus& found) {
    const bool is_cpu = (api.device_number<uint64_t>(device, kDeviceType) & kCpuType) != 0;
    const std::string name = api.device_text(device, kDeviceName);
    const std::string lack = is_cpu == takes_cpus ? shortcoming(device)
                             : is_cpu             ? "is a CPU"
                                                  : "is no CPU";
    has_cpu |= is_cpu;
    if (!lack.empty()) return passed_over.push_back(text("'{}' {}", name, lack));
    found.devices.push_back(text("{}, {} MiB, through {}", name,
                                 api.device_number<uint64_t>(device, kGlobalMemory) >> 20, driver));
    devices.push_back(device);
  }

  std::string shortcoming(Handle device) const {
    const std::string version = api.device_text(device, kDeviceVersion);
    if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1") ||
        api.device_text(device, kDeviceProfile) != "FULL_PROFILE" ||
        api.device_number<uint32_t>(device, kHasCompiler) == 0 ||
        api.device_number<uint32_t>(device, kIsLittleEndian) == 0) {
      return "lacks the full profile of OpenCL 1.2, or is not little-endian";
    }
    if (api.device_number<size_t>(device, kMaxGroupSize) < kGroupSize ||
        api.device_number<uint64_t>(device, kLocalMemory) < kLocalBytes) {
      return text("lacks groups of {} threads with {} bytes of local memory", kGroupSize,
                  kLocalBytes);
    }
    return {};
  }

  Api api;
  bool takes_cpus = false;
  bool has_cpu = false;
  Strings passed_over;
  std::vector<Handle> devices;
  int64_t process = os::process_id();
  ProviderStatus status;
};

const Machine& machine() {
  static const Machine& found = *new Machine;
  return found;
}

/// The loader starts every driver at the first call to it, so nothing can be asked of it here.
DriverState driver_state() {
  try {
    Api().load_opencl();
    return DriverState::kIdle;
  } catch (const Unavailable&) {
    return DriverState::kAbsent;
  }
}

std::shared_ptr<const Provider> create_provider(const ProviderOptions& given) {
  const Machine& found = machine();
  if (found.process != os::process_id()) refuse_after_fork("opencl");
  OptionReader options(given);
  const int index = read_device_id(options, found.devices.size());
  const size_t limit = options.number("gpu_mem_limit", SIZE_MAX);
  options.finish();
  return make_provider(
      {kName,
       GpuDevice::get("opencl", index,
                      [&] { return open_driver(found.api, found.devices[index]); }),
       limit});
}

}  // namespace

ProviderSource source() {
  return {std::string(kName), [] { return machine().status; }, create_provider, driver_state};
}

}  // namespace onward::gpu::opencl
