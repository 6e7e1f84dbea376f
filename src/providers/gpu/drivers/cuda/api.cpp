#include "providers/gpu/drivers/cuda/api.h"

#include <algorithm>

#include "base/system/path.h"

namespace onward::gpu::cuda {
namespace {

using os::kIsWindows;

/// NVIDIA's wheels for CUDA 13 share one folder. Older ones, and cuDNN's, each have their own.
SharedLibrary toolkit_library(std::string file, std::string_view package, int major,
                              std::string parts = {}) {
  LibrarySearch search = {
      .file = std::move(file), .remedy = how_to_install(major), .parts = std::move(parts)};
  search.in_packages = {major >= 13 && package != "cudnn"
                            ? text("nvidia/cu{}/{}", major, kIsWindows ? "bin/x86_64" : "lib")
                            : text("nvidia/{}/{}", package, kIsWindows ? "bin" : "lib")};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const std::filesystem::path home = utf8_path(os::environment(variable));
    if (home.empty()) continue;
    search.usual_folders.push_back(home / (kIsWindows ? "bin" : "lib64"));
    if (kIsWindows) search.usual_folders.push_back(home / "bin" / "x64");
  }
  if (!kIsWindows) search.usual_folders.emplace_back("/usr/local/cuda/lib64");
  return SharedLibrary::search(search);
}

}  // namespace

std::string how_to_install(int major) {
  if (major == 12) {
    return "install the extra 'cuda12' with: pip install \"nvidia-cuda-nvrtc-cu12>=12.1\" "
           "\"nvidia-cublas-cu12>=12.1\" \"nvidia-cudnn-cu12>=9,<9.11\"";
  }
  return "install the extra 'cuda' with: pip install \"nvidia-cuda-nvrtc>=13,<14\" "
         "\"nvidia-cublas>=13,<14\" \"nvidia-cudnn-cu13>=9,<10\"";
}

std::string Api::load_driver() {
  LibrarySearch search = {.file = "nvcuda.dll", .remedy = "install NVIDIA's driver"};
  if (!kIsWindows) {
    search.file = "libcuda.so.1";
    search.usual_folders = {"/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"};
    search.remedy += "; in a container, pass the GPU through, as with docker run --gpus all";
  }
  SharedLibrary library = SharedLibrary::search(search);
  ONWARD_CUDA_FUNCTIONS(ONWARD_BIND_FUNCTION)
  return library.path();
}

std::string Api::load_nvrtc(int major) {
  SharedLibrary library =
      toolkit_library(kIsWindows ? text("nvrtc64_{}0_0.dll", major) : text("libnvrtc.so.{}", major),
                      "cuda_nvrtc", major, "nvrtc-builtins");
  ONWARD_NVRTC_FUNCTIONS(ONWARD_BIND_FUNCTION)
  // NVRTC opens this by its bare name, and some of its wheels do not say where that lies.
  int minor = 0;
  ONWARD_CUDA_CALL(*this, nvrtcVersion, &major, &minor);
  const std::filesystem::path builtins =
      utf8_path(library.path()).replace_filename(text("libnvrtc-builtins.so.{}.{}", major, minor));
  if (std::error_code ignored; std::filesystem::exists(builtins, ignored)) SharedLibrary{builtins};
  return library.path();
}

std::string Api::load_cublas(int major) {
  SharedLibrary library = toolkit_library(
      kIsWindows ? text("cublasLt64_{}.dll", major) : text("libcublasLt.so.{}", major), "cublas",
      major);
  ONWARD_CUBLAS_FUNCTIONS(ONWARD_BIND_FUNCTION)
  return library.path();
}

std::string Api::load_cudnn(int major) {
  SharedLibrary library =
      toolkit_library(kIsWindows ? "cudnn64_9.dll" : "libcudnn.so.9", "cudnn", major, "cudnn_");
  ONWARD_CUDNN_FUNCTIONS(ONWARD_BIND_FUNCTION)
  return library.path();
}

NcclApi::NcclApi() {
  auto library =
      SharedLibrary::search({.file = "libnccl.so.2",
                             .in_packages = {"nvidia/nccl/lib"},
                             .remedy = "install it with: pip install nvidia-nccl-cu13 (or -cu12)"});
  ONWARD_NCCL_FUNCTIONS(ONWARD_BIND_FUNCTION)
}

void NcclApi::check(NcclResult result, std::string_view what) const {
  if (result == NcclResult::kSuccess) return;
  fail(ErrorCode::kFail,
       "{} failed with '{}'; give each rank a GPU of its own, or set NCCL_DEBUG=WARN to learn more",
       what, ncclGetErrorString(result));
}

std::string Api::name_of(Result result) const {
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  return name != nullptr ? name : text("error {}", static_cast<int>(result));
}

void Api::check(Result result, std::string_view what) const {
  if (result == Result::kSuccess) return;
  const char* remedy = "check the GPU with nvidia-smi, or use another provider";
  if (result == Result::kOutOfMemory)
    remedy = "the GPU is out of memory; use smaller inputs, or close other programs that use it";
  if (std::ranges::count(kStickyErrors, static_cast<int>(result)) > 0) {
    remedy =
        "CUDA cannot be used again until the process restarts; check any memory that you "
        "bound, and else please report this";
  }
  fail(ErrorCode::kFail, "{} failed with {}: {}", what, name_of(result), remedy);
}

void Api::check(NvrtcResult result, std::string_view what) const {
  if (result == NvrtcResult::kSuccess) return;
  fail(ErrorCode::kFail, "{} failed with {}; install NVRTC again", what,
       nvrtcGetErrorString(result));
}

void Api::check(BlasStatus status, std::string_view what) const {
  if (status == BlasStatus::kSuccess) return;
  fail(ErrorCode::kFail, "{} failed with {}; check that the GPU has free memory", what,
       cublasLtGetStatusName(status));
}

void Api::check(DnnStatus status, std::string_view what) const {
  if (status == DnnStatus::kSuccess) return;
  fail(ErrorCode::kFail, "{} failed with {}; check that the GPU has free memory", what,
       cudnnGetErrorString(status));
}

}  // namespace onward::gpu::cuda
