#include <dlfcn.h>

#include "base/error.h"
#include "base/system/shared_library.h"

namespace onward {

// A path with no folder would be looked for in the system's, and not where the user means.
SharedLibrary::SharedLibrary(const std::filesystem::path& path)
    : handle_(dlopen(std::filesystem::absolute(path.empty() ? "." : path).c_str(),
                     RTLD_NOW | RTLD_LOCAL)),
      path_(path.string()) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  if (std::error_code ignored; !std::filesystem::exists(path, ignored))
    fail(ErrorCode::kNoSuchFile, "there is no file '{}'; check the path", path_);
  fail(ErrorCode::kFail, "cannot load the library '{}': {}", path_, reason);
}

std::optional<SharedLibrary> SharedLibrary::from_system(const std::string& file,
                                                        std::string& reason) {
  if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL))
    return SharedLibrary(handle, file);
  reason = dlerror();
  if (reason.starts_with(file + ": cannot open")) reason.clear();
  return std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::loaded(const std::string& file) {
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  return handle != nullptr ? std::optional(SharedLibrary(handle, file)) : std::nullopt;
}

SharedLibrary SharedLibrary::program() { return {dlopen(nullptr, RTLD_NOW), "the program"}; }

void* SharedLibrary::address_of(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace onward
