#include "ort_api/sessions/environment.h"

#include <algorithm>

#include "base/system/os.h"
#include "ort_api/objects/serve.h"
#include "ort_api/plug_ins/libraries.h"

namespace onward::ort {

// These only tune onnxruntime.
struct OrtArenaCfg {};
struct OrtPrepackedWeightsContainer {};

namespace {

struct CurrentEnv {
  std::mutex mutex;
  OrtEnv* env = nullptr;
  size_t users = 0;
};

/// It is never destroyed, since programs release their environment in static destructors.
CurrentEnv& current_env() {
  static auto* const current = new CurrentEnv;
  return *current;
}

/// ONWARD_LOG_SEVERITY comes first, since it may be the only way to see into a program.
std::optional<Severity> env_severity(int level) {
  const Severity severity = severity_numbered(level);
  return os::environment("ONWARD_LOG_SEVERITY").empty() ? std::optional(severity) : std::nullopt;
}

OrtEnv* acquire_env(const OrtEnvCreationOptions& options) {
  const Logger logger = {env_severity(options.logging_severity_level),
                         options.log_id != nullptr ? options.log_id : "",
                         sink_of(options.custom_logging_function, options.custom_logging_param)};
  CurrentEnv& current = current_env();
  const std::lock_guard lock(current.mutex);
  if (current.env == nullptr) {
    current.env = new OrtEnv{
        .logger = logger,
        .threading = options.threading_options ? *options.threading_options : OrtThreadingOptions(),
        .config_entries = entries_of(options.config_entries)};
  }
  ++current.users;
  return current.env;
}

void release_env(OrtEnv& env) {
  CurrentEnv& current = current_env();
  std::unique_lock lock(current.mutex);
  if (&env != current.env || --current.users > 0) return;
  const std::unique_ptr<OrtEnv> last(std::exchange(current.env, nullptr));
  lock.unlock();
  env.allocators.clear();
  for (const std::string& name : env.plug_ins) unregister_provider_library(name);
}

void serve_env_makers() {
  using Threading = const OrtThreadingOptions;
  serve<&OrtApi::CreateEnv>([](OrtLoggingLevel level, const char* id, OrtEnv*& out) {
    out = acquire_env({kDeclaredVersion, level, id});
  });
  serve<&OrtApi::CreateEnvWithCustomLogger>(
      [](OrtLoggingFunction log, void* data, OrtLoggingLevel level, const char* id, OrtEnv*& out) {
        out = acquire_env({kDeclaredVersion, level, id, log, data});
      });
  serve<&OrtApi::CreateEnvWithGlobalThreadPools>(
      [](OrtLoggingLevel level, const char* id, Threading& threading, OrtEnv*& out) {
        out = acquire_env({kDeclaredVersion, level, id, nullptr, nullptr, &threading});
      });
  serve<&OrtApi::CreateEnvWithCustomLoggerAndGlobalThreadPools>(
      [](OrtLoggingFunction log, void* data, OrtLoggingLevel level, const char* id,
         Threading& threading, OrtEnv*& out) {
        out = acquire_env({kDeclaredVersion, level, id, log, data, &threading});
      });
  serve<&OrtApi::CreateEnvWithOptions>(
      [](const OrtEnvCreationOptions& options, OrtEnv*& out) { out = acquire_env(options); });
  serve<&OrtApi::ReleaseEnv>([](OrtEnv& env) { release_env(env); });
}

void serve_threading_options() {
  using Threading = OrtThreadingOptions;
  serve_lifetime<&OrtApi::CreateThreadingOptions, &OrtApi::ReleaseThreadingOptions, Threading>();
  serve<&OrtApi::SetGlobalIntraOpNumThreads>(
      [](Threading& options, int count) { options.threads = std::max(count, 0); });
  serve<&OrtApi::SetGlobalDenormalAsZero>(
      [](Threading& options) { options.flushes_subnormals = true; });
  // One pool serves the process, and these hints change nothing in it.
  serve<&OrtApi::SetGlobalInterOpNumThreads>([](Threading&, int) {});
  serve<&OrtApi::SetGlobalSpinControl>([](Threading&, int allows) {
    require(allows == 0 || allows == 1, "expected allow_spinning to be 0 or 1, got {}", allows);
  });
  serve<&OrtApi::SetGlobalIntraOpThreadAffinity>([](Threading&, const std::string& affinity) {
    require(!affinity.empty(), "expected a list of processors, got an empty string");
  });
}

std::shared_ptr<OrtAllocator> shared_allocator(const OrtMemoryInfo& memory) {
  return {new_allocator(memory, device_of(memory)), table<OrtApi>().ReleaseAllocator};
}

/// The caller holds the environment's mutex.
auto find_allocator(OrtEnv& env, const OrtMemoryInfo& memory) {
  return std::ranges::find(env.allocators, memory.device,
                           [](const auto& each) { return each->Info(each.get())->device; });
}

OrtAllocator* add_allocator(OrtEnv& env, std::shared_ptr<OrtAllocator> allocator) {
  const OrtMemoryInfo* memory = allocator->Info(allocator.get());
  require(memory != nullptr, "expected the allocator's Info to describe its memory, got null");
  const std::lock_guard lock(env.mutex);
  require(find_allocator(env, *memory) == env.allocators.end(),
          "an allocator for the memory '{}' is registered already; unregister that first",
          memory->name);
  return env.allocators.emplace_back(std::move(allocator)).get();
}

bool remove_allocator(OrtEnv& env, const OrtMemoryInfo& memory) {
  const std::lock_guard lock(env.mutex);
  const auto found = find_allocator(env, memory);
  if (found == env.allocators.end()) return false;
  env.allocators.erase(found);
  return true;
}

OrtAllocator* get_shared_allocator(OrtEnv& env, const OrtMemoryInfo& memory) {
  const std::lock_guard lock(env.mutex);
  if (const auto found = find_allocator(env, memory); found != env.allocators.end())
    return found->get();
  if (memory.device == OrtMemoryDevice()) return &default_allocator();
  for (const OrtEpDevice* device : ep_devices()) {
    const OrtMemoryInfo* own = device->memory(memory.device.memory);
    if (own != nullptr && own->device == memory.device)
      return env.allocators.emplace_back(shared_allocator(*own)).get();
  }
  return nullptr;
}

const OrtMemoryInfo& memory_of(const OrtEpDevice& device, OrtDeviceMemoryType type) {
  const OrtMemoryInfo* memory = device.memory(type);
  require(memory != nullptr, "{} has no memory of that type on this device", device.provider);
  return *memory;
}

void serve_shared_allocators() {
  serve<&OrtApi::RegisterAllocator>([](OrtEnv& env, OrtAllocator& allocator) {
    add_allocator(env, {&allocator, [](OrtAllocator*) {}});
  });
  serve<&OrtApi::CreateAndRegisterAllocator>(
      [](OrtEnv& env, const OrtMemoryInfo& memory, const OrtArenaCfg*) {
        add_allocator(env, shared_allocator(memory));
      });
  serve<&OrtApi::CreateAndRegisterAllocatorV2>(
      [](OrtEnv& env, const std::string&, const OrtMemoryInfo& memory, const OrtArenaCfg*,
         const char* const*, const char* const*,
         size_t) { add_allocator(env, shared_allocator(memory)); });
  serve<&OrtApi::UnregisterAllocator>([](OrtEnv& env, const OrtMemoryInfo& memory) {
    require(remove_allocator(env, memory), "no allocator is registered for the memory '{}'",
            memory.name);
  });
  serve<&OrtApi::GetSharedAllocator>(
      [](OrtEnv& env, const OrtMemoryInfo& memory, OrtAllocator*& out) {
        out = get_shared_allocator(env, memory);
      });
  serve<&OrtApi::CreateSharedAllocator>([](OrtEnv& env, const OrtEpDevice& device,
                                           OrtDeviceMemoryType type, OrtAllocatorType,
                                           const OrtKeyValuePairs*, OrtAllocator** out) {
    remove_allocator(env, memory_of(device, type));
    OrtAllocator* added = add_allocator(env, shared_allocator(memory_of(device, type)));
    if (out != nullptr) *out = added;
  });
  serve<&OrtApi::ReleaseSharedAllocator>(
      [](OrtEnv& env, const OrtEpDevice& device, OrtDeviceMemoryType type) {
        remove_allocator(env, memory_of(device, type));
      });

  serve<&OrtApi::CreateArenaCfg>(
      [](size_t, int, int, int, OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  serve<&OrtApi::CreateArenaCfgV2>(
      [](const char* const*, const size_t*, size_t, OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  serve<&OrtApi::ReleaseArenaCfg>([](OrtArenaCfg* config) { delete config; });
  serve_lifetime<&OrtApi::CreatePrepackedWeightsContainer,
                 &OrtApi::ReleasePrepackedWeightsContainer, OrtPrepackedWeightsContainer>();
}

void serve_plug_in_registration() {
  serve<&OrtApi::RegisterExecutionProviderLibrary>([](OrtEnv& env, const std::string& name,
                                                      const Path& path) {
    // A relative path leads from the folder of this library, if there is such a file.
    const Path beside = os::own_binary().parent_path() / path;
    std::error_code ignored;
    if (!register_provider_library(name, std::filesystem::exists(beside, ignored) ? beside : path))
      return;
    const std::lock_guard lock(env.mutex);
    env.plug_ins.insert(name);
  });
  serve<&OrtApi::UnregisterExecutionProviderLibrary>([](OrtEnv& env, const std::string& name) {
    unregister_provider_library(name);
    const std::lock_guard lock(env.mutex);
    env.plug_ins.erase(name);
  });
  serve<&OrtApi::GetEpDevices>(
      [](const OrtEnv& env, const OrtEpDevice* const*& out, size_t& count) {
        const std::lock_guard lock(env.mutex);
        // A caller's array stays valid while the list is the same.
        if (auto devices = ep_devices(); devices != env.listed_devices)
          env.listed_devices = std::move(devices);
        out = env.listed_devices.data();
        count = env.listed_devices.size();
      });
  serve<&OrtEpApi::GetEnvConfigEntries>([](OrtKeyValuePairs*& out) {
    const std::lock_guard lock(current_env().mutex);
    const OrtEnv* env = current_env().env;
    out = new OrtKeyValuePairs(env != nullptr ? env->config_entries : Entries());
  });
}

}  // namespace

OrtSessionOptions OrtEnv::options_for_session(const OrtSessionOptions* given) const {
  OrtSessionOptions options = given != nullptr ? *given : OrtSessionOptions();
  const std::lock_guard lock(mutex);
  Logger& own = options.session.logger;
  if (!own.least) own.least = logger.least;
  if (own.id.empty()) own.id = logger.id;
  if (!own.sink) own.sink = logger.sink;
  if (options.uses_global_threads) {
    options.set_threads(threading.threads);
    options.session.flushes_subnormals = threading.flushes_subnormals;
  }
  return options;
}

void serve_environments() {
  serve_env_makers();
  serve_threading_options();
  serve_shared_allocators();
  serve_plug_in_registration();
  serve<&OrtApi::UpdateEnvWithCustomLogLevel>([](OrtEnv& env, OrtLoggingLevel level) {
    const std::lock_guard lock(env.mutex);
    env.logger.least = env_severity(level);
  });
  // Onward has no telemetry, which is what the language's name is for too.
  serve<&OrtApi::EnableTelemetryEvents, &OrtApi::DisableTelemetryEvents>([](const OrtEnv*) {});
  serve<&OrtApi::SetLanguageProjection>([](const OrtEnv*, OrtLanguageProjection) {});
}

}  // namespace onward::ort
