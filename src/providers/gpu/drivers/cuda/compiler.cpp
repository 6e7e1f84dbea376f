#include "providers/gpu/drivers/cuda/compiler.h"

#include <array>
#include <cstdlib>
#include <fstream>

#include "base/hash.h"
#include "base/memory/file.h"
#include "base/system/log.h"
#include "base/system/path.h"

namespace onward::gpu::cuda {
namespace {

namespace fs = std::filesystem;

std::string digest(std::string_view bytes) {
  uint64_t hash = 0;
  for (const char byte : bytes) hash = mix(hash, static_cast<uint8_t>(byte));
  return text("{:016x}", hash);
}

/// A file holds all that the code was made from, the code's digest, and the code. One that does not
/// match is made again, and a cache that cannot be written only costs time.
class CacheEntry {
 public:
  explicit CacheEntry(const std::string& recipe) : key_("Onward CUDA kernel, format 1\n" + recipe) {
    fs::path folder = utf8_path(os::environment("ONWARD_CACHE"));
    if (folder.empty() && !os::cache_folder().empty()) folder = os::cache_folder() / "onward";
    if (!folder.empty()) path_ = folder / "cuda" / digest(key_);
  }

  std::optional<std::string> read() const {
    if (std::error_code ignored; !fs::is_regular_file(path_, ignored)) return std::nullopt;
    std::ifstream file(path_, std::ios::binary);
    const std::string contents(std::istreambuf_iterator<char>(file), {});
    std::string code = contents.substr(std::min(contents.size(), key_.size() + digest({}).size()));
    if (!contents.starts_with(key_ + digest(code))) return std::nullopt;
    return code;
  }

  void write(const std::string& code) const {
    if (path_.empty()) return;
    try {
      fs::create_directories(path_.parent_path());
      AtomicFile file(path_);
      file.write(key_ + digest(code) + code);
      file.commit();
    } catch (const std::exception& error) {
      Logger().write(Severity::kInfo, "a kernel is not cached: {}", error.what());
    }
  }

 private:
  std::string key_;
  fs::path path_;
};

struct Compiled {
  std::string code;
  std::string log;
};

Compiled run_nvrtc(const Api& api, const std::string& name, const std::string& source,
                   std::span<const char* const> options) {
  Handle program = nullptr;
  ONWARD_CUDA_CALL(api, nvrtcCreateProgram, &program, source.c_str(), name.c_str(), 0, nullptr,
                   nullptr);
  const std::unique_ptr<Handle, NvrtcResult (*)(Handle*)> owner(&program, api.nvrtcDestroyProgram);
  const auto fetch = [&](auto measure, auto get) {
    size_t size = 0;
    api.check(measure(program, &size), "reading NVRTC's result");
    std::string bytes(size, '\0');
    api.check(get(program, bytes.data()), "reading NVRTC's result");
    return bytes;
  };
  const NvrtcResult result =
      api.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  std::string log = fetch(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  if (result != NvrtcResult::kSuccess) {
    fail(ErrorCode::kFail, "NVRTC cannot compile the kernel {} ({}); please report this:\n{}", name,
         api.nvrtcGetErrorString(result), log.c_str());
  }
  return {fetch(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN), std::move(log)};
}

bool spills(std::string_view log) {
  constexpr std::string_view kCount = " bytes spill stores";
  for (size_t at = 0; (at = log.find(kCount, at + 1)) != std::string_view::npos;) {
    if (!log.substr(0, at).ends_with(" 0")) return true;
  }
  return false;
}

}  // namespace

int target_for(const Api& api, int capability) {
  int count = 0;
  ONWARD_CUDA_CALL(api, nvrtcGetNumSupportedArchs, &count);
  std::vector<int> targets(count);
  ONWARD_CUDA_CALL(api, nvrtcGetSupportedArchs, targets.data());
  // Machine code also runs on later minor versions.
  int best = 0;
  for (const int target : targets) {
    if (target / 10 == capability / 10 && target <= capability) best = std::max(best, target);
  }
  return best;
}

std::string compile_cubin(const Api& api, int target, const std::string& name,
                          const std::string& source) {
  // The suffix allows the instructions that only Hopper has.
  const std::string architecture =
      text("--gpu-architecture=sm_{}{}", target, target == 90 ? "a" : "");
  // Without the last option, NVRTC 13.0 takes a generic lambda for the host's.
  std::vector options = {architecture.c_str(), "--fmad=false", "--disable-warnings",
                         "--ptxas-options=--verbose", "--device-as-default-execution-space"};
  int major = 0;
  int minor = 0;
  ONWARD_CUDA_CALL(api, nvrtcVersion, &major, &minor);
  const CacheEntry entry(text("NVRTC {}.{} {}\n{}", major, minor,
                              join({options.begin(), options.end()}, " "), source));
  if (auto cached = entry.read()) return std::move(*cached);

  Compiled compiled = run_nvrtc(api, name, source, options);
  // The assembler may spill registers to fit more groups on a multiprocessor. It is then told that
  // fewer will do. Told so from the start, it gives some kernels three times what they need.
  if (spills(compiled.log)) {
    options.push_back("-DHAS_SPILLED");
    compiled = run_nvrtc(api, name, source, options);
  }
  entry.write(compiled.code);
  return std::move(compiled.code);
}

}  // namespace onward::gpu::cuda
