#include "base/error.h"
#include "base/system/path.h"
#include "base/system/shared_library.h"
#include "base/system/win32.h"

namespace onward {
namespace {

/// Loads a library, and shows no dialog box if that fails. Neither it nor what it needs is sought
/// in the working directory.
HMODULE load(const std::wstring& name, DWORD flags, DWORD& error) {
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  HMODULE module = LoadLibraryExW(name.c_str(), nullptr, flags | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  error = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  return module;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::filesystem::path& path) : path_(to_utf8(path)) {
  DWORD error = 0;
  // A name with no extension would have ".dll" added.
  const std::wstring full =
      os::long_path(path.empty() ? "." : path) + (path.has_extension() ? L"" : L".");
  if (std::error_code ignored; !std::filesystem::exists(path, ignored))
    fail(ErrorCode::kNoSuchFile, "there is no file '{}'; check the path", path_);
  handle_ = load(full, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, error);
  if (handle_ == nullptr)
    fail(ErrorCode::kFail, "cannot load the library '{}': {}", path_, os::describe(error));
}

std::optional<SharedLibrary> SharedLibrary::from_system(const std::string& file,
                                                        std::string& reason) {
  DWORD error = 0;
  if (HMODULE module = load(utf8_path(file).native(), 0, error)) return SharedLibrary(module, file);
  reason = error == ERROR_MOD_NOT_FOUND ? "" : os::describe(error);
  return std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::loaded(const std::string& file) {
  HMODULE module = nullptr;
  if (GetModuleHandleExW(0, utf8_path(file).c_str(), &module) == 0) return std::nullopt;
  return SharedLibrary(module, file);
}

SharedLibrary SharedLibrary::program() { return {GetModuleHandleW(nullptr), "the program"}; }

void* SharedLibrary::address_of(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

}  // namespace onward
