#include <cwchar>

#include "base/system/win32.h"
#include "bindings/onnxruntime/engine.h"

namespace onward::stand_in {
namespace {

/// No path is longer. That is too much for the stack of a program's small threads.
constexpr DWORD kLongestPath = 32768;
constexpr wchar_t kWideEngineFile[] = L"libonward.dll";

/// Writes the path of this library's file, with links resolved. Returns false if it is unknown.
bool find_own_file(wchar_t* path) {
  HMODULE module = nullptr;
  const DWORD flags =
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  if (GetModuleHandleExW(flags, kWideEngineFile, &module) == 0 ||
      GetModuleFileNameW(module, path, kLongestPath) == 0) {
    return false;
  }
  HANDLE file = CreateFileW(path, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                            nullptr, OPEN_EXISTING, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) return true;
  const DWORD length = GetFinalPathNameByHandleW(file, path, kLongestPath, 0);
  CloseHandle(file);
  // Some file systems cannot say, and have no links either.
  if (length == 0 || length >= kLongestPath)
    return GetModuleFileNameW(module, path, kLongestPath) > 0;
  // The mark of a long path is dropped where it is not needed, since messages show the path.
  constexpr DWORD kMark = 4;
  if (length < MAX_PATH && path[kMark + 1] == L':')
    std::wmemmove(path, path + kMark, length - kMark + 1);
  return true;
}

/// Shows no dialog box on a failure, and seeks nothing in the working directory.
void* find_in(const wchar_t* file, DWORD flags, const char* function, Failure& failure) {
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  HMODULE library = LoadLibraryExW(file, nullptr, flags | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  const DWORD error = GetLastError();
  SetThreadErrorMode(mode, nullptr);

  char name[sizeof failure.text / 2] = "";
  WideCharToMultiByte(CP_UTF8, 0, file, -1, name, sizeof name - 1, nullptr, nullptr);
  if (library == nullptr) {
    char problem[64];
    std::snprintf(problem, sizeof problem, "does not load (error %lu)", error);
    if (error != ERROR_MOD_NOT_FOUND) failure.note(name, problem);
    return nullptr;
  }
  void* found = reinterpret_cast<void*>(GetProcAddress(library, function));
  if (found == nullptr) failure.note(name, kTooOld);
  return found;
}

/// Puts the engine's name in the place of the last part of `path`, which is left as its folder.
void* find_beside(wchar_t* path, const char* function, Failure& failure) {
  wchar_t* separator = std::wcsrchr(path, L'\\');
  if (separator == nullptr) return nullptr;
  std::wmemcpy(separator + 1, kWideEngineFile, sizeof kWideEngineFile / sizeof(wchar_t));
  void* found = find_in(path, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, function, failure);
  *separator = L'\0';
  return found;
}

}  // namespace

void* find_in_engine(const char* function, Failure& failure) {
  void* found = nullptr;
  auto* path = static_cast<wchar_t*>(
      HeapAlloc(GetProcessHeap(), 0, kLongestPath * sizeof(wchar_t) + sizeof kWideEngineFile));
  if (path != nullptr && find_own_file(path)) {
    found = find_beside(path, function, failure);
    const wchar_t* folder = std::wcsrchr(path, L'\\');
    if (found == nullptr && folder != nullptr && _wcsicmp(folder, L"\\onward") == 0)
      found = find_beside(path, function, failure);
  }
  HeapFree(GetProcessHeap(), 0, path);
  return found != nullptr ? found : find_in(kWideEngineFile, 0, function, failure);
}

}  // namespace onward::stand_in
