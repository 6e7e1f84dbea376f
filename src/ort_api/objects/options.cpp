#include "ort_api/objects/options.h"

#include <algorithm>
#include <cctype>

#include "base/system/path.h"
#include "ort_api/objects/logger.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

using Options = OrtSessionOptions;

OptimizationLevel given_level(GraphOptimizationLevel level) {
  switch (level) {
    case ORT_DISABLE_ALL:
      return OptimizationLevel::kNone;
    case ORT_ENABLE_BASIC:
      return OptimizationLevel::kBasic;
    case ORT_ENABLE_EXTENDED:
      return OptimizationLevel::kExtended;
    case ORT_ENABLE_LAYOUT:
    case ORT_ENABLE_ALL:
      return OptimizationLevel::kAll;
  }
  fail(ErrorCode::kInvalidArgument, "expected an optimization level of 0 to 3 or 99, got {}",
       static_cast<int>(level));
}

void require_key(const std::string& key) {
  require(!key.empty(), "Config key is empty; give the entry one");
}

void add_initializer(Options& options, const std::string& name, const OrtValue& value) {
  const bool is_new =
      options.load.initializers.try_emplace(name, value.datum().tensor().on_host()).second;
  require(is_new, "the options have an initializer '{}' already", name);
}

/// These only tune onnxruntime. Onward sizes its memory by itself, runs one node at a time on all
/// threads, and always repeats its results.
void serve_hints() {
  serve<&OrtApi::EnableMemPattern, &OrtApi::DisableMemPattern, &OrtApi::EnableCpuMemArena,
        &OrtApi::DisableCpuMemArena>([](Options&) {});
  serve<&OrtApi::SetInterOpNumThreads, &OrtApi::SetSessionLogVerbosityLevel>([](Options&, int) {});
  serve<&OrtApi::SetDeterministicCompute>([](Options&, bool) {});
  serve<&OrtApi::SetSessionExecutionMode>([](Options&, ExecutionMode mode) {
    require(mode == ORT_SEQUENTIAL || mode == ORT_PARALLEL,
            "expected ORT_SEQUENTIAL or ORT_PARALLEL, got {}", static_cast<int>(mode));
  });
}

void serve_config_entries() {
  serve<&OrtApi::AddSessionConfigEntry>(
      [](Options& options, const std::string& key, const std::string& value) {
        require_key(key);
        options.set_config_entry(key, value);
      });
  serve<&OrtApi::HasSessionConfigEntry>(
      [](const Options& options, const std::string& key, int& out) {
        out = options.config_entries.contains(key) ? 1 : 0;
      });
  serve<&OrtApi::GetSessionConfigEntry>([](const Options& options, const std::string& key,
                                           char* out, size_t& size) {
    require(options.config_entries.contains(key), "the config entry '{}' has not been set", key);
    fill_or_measure(options.config_entries.at(key), out, size);
  });
  serve<&OrtApi::GetSessionOptionsConfigEntries>(
      [](const Options& options, OrtKeyValuePairs*& out) {
        out = new OrtKeyValuePairs(options.config_entries);
      });
}

void serve_model_changes() {
  serve<&OrtApi::AddFreeDimensionOverride>(
      [](Options& options, const std::string& denotation, int64_t size) {
        std::string key = denotation;
        std::ranges::transform(key, key.begin(), [](unsigned char c) { return std::toupper(c); });
        options.load.sizes_by_denotation[key] = size;
      });
  serve<&OrtApi::AddFreeDimensionOverrideByName>(
      [](Options& options, const std::string& name, int64_t size) {
        options.load.sizes_by_name[name] = size;
      });
  serve<&OrtApi::AddInitializer>(
      [](Options& options, const std::string& name, const OrtValue& value) {
        add_initializer(options, name, value);
      });
  serve<&OrtApi::AddExternalInitializers>(
      [](Options& options, const char* const* names, const OrtValue* const* values, size_t count) {
        all_given(names, count, "names");
        all_given(values, count, "initializers");
        for (size_t i = 0; i < count; ++i) add_initializer(options, names[i], *values[i]);
      });
  serve<&OrtApi::AddExternalInitializersFromFilesInMemory>(
      [](Options& options, const OrtChar* const* names, char* const* contents, const size_t* sizes,
         size_t count) {
        all_given(names, count, "names");
        all_given(contents, count, "files");
        for (size_t i = 0; i < count; ++i) {
          const Shape shape = {static_cast<int64_t>(given(sizes, count, "sizes")[i])};
          options.load.files[to_utf8(Path(names[i]).lexically_normal())] =
              Tensor::borrow(DType::kUInt8, shape, contents[i]).buffer();
        }
      });
}

void serve_run_options() {
  using Run = OrtRunOptions;
  serve_lifetime<&OrtApi::CreateRunOptions, &OrtApi::ReleaseRunOptions, Run>();
  serve<&OrtApi::RunOptionsSetTerminate>([](Run& options) { *options.terminate = true; });
  serve<&OrtApi::RunOptionsUnsetTerminate>([](Run& options) { *options.terminate = false; });
  serve<&OrtApi::RunOptionsSetRunLogVerbosityLevel>(
      [](Run& options, int level) { options.verbosity = level; });
  serve<&OrtApi::RunOptionsGetRunLogVerbosityLevel>(
      [](const Run& options, int& out) { out = options.verbosity; });
  serve<&OrtApi::RunOptionsSetRunLogSeverityLevel>(
      [](Run& options, int level) { options.logger.least = given_severity(level); });
  serve<&OrtApi::RunOptionsGetRunLogSeverityLevel>([](const Run& options, int& out) {
    out = options.logger.least ? static_cast<int>(*options.logger.least) : -1;
  });
  serve<&OrtApi::RunOptionsSetRunTag>([](Run& options, const char* tag) {
    if (tag != nullptr) options.logger.id = tag;
  });
  serve<&OrtApi::RunOptionsGetRunTag>(
      [](const Run& options, const char*& out) { out = options.logger.id.c_str(); });
  serve<&OrtApi::AddRunConfigEntry>(
      [](Run& options, const std::string& key, const std::string& value) {
        require_key(key);
        options.entries[key] = value;
      });
  serve<&OrtApi::GetRunConfigEntry>(
      [](const Run& options, const std::string& key) { return find_entry(options.entries, key); });
  serve<&OrtApi::RunOptionsEnableProfiling>(
      [](Run& options, const Path& prefix) { options.profile_prefix = prefix; });
  serve<&OrtApi::RunOptionsDisableProfiling>([](Run& options) { options.profile_prefix.reset(); });
  serve<&OrtApi::RunOptionsAddActiveLoraAdapter>(
      [](Run& options, const OrtLoraAdapter& adapter) { options.adapters.push_back(adapter); });
}

}  // namespace

void serve_options() {
  serve_hints();
  serve_config_entries();
  serve_model_changes();
  serve_run_options();
  serve_lifetime<&OrtApi::CreateSessionOptions, &OrtApi::ReleaseSessionOptions, Options>();
  serve<&OrtApi::CloneSessionOptions>(
      [](const Options& options, Options*& out) { out = new Options(options); });
  serve<&OrtApi::SetOptimizedModelFilePath>(
      [](Options& options, const Path& path) { options.optimized_model_path = path; });
  serve<&OrtApi::SetSessionGraphOptimizationLevel>(
      [](Options& options, GraphOptimizationLevel level) {
        options.session.level = given_level(level);
      });
  serve<&OrtApi::SetIntraOpNumThreads>([](Options& options, int count) {
    // Programs pass -1 for the default too.
    options.set_threads(std::max(count, 0));
  });
  serve<&OrtApi::DisablePerSessionThreads>(
      [](Options& options) { options.uses_global_threads = true; });
  serve<&OrtApi::EnableProfiling>([](Options& options, const Path& prefix) {
    options.enables_profiling = true;
    options.profile_prefix = prefix;
  });
  serve<&OrtApi::DisableProfiling>([](Options& options) { options.enables_profiling = false; });
  serve<&OrtApi::SetSessionLogId>(
      [](Options& options, const std::string& id) { options.session.logger.id = id; });
  serve<&OrtApi::SetSessionLogSeverityLevel>(
      [](Options& options, int level) { options.session.logger.least = given_severity(level); });
  serve<&OrtApi::SetUserLoggingFunction>(
      [](Options& options, OrtLoggingFunction function, void* data) {
        options.session.logger.sink = sink_of(function, data);
      });
}

}  // namespace onward::ort
