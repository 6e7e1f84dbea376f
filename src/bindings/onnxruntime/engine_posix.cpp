#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#include "bindings/onnxruntime/engine.h"

namespace onward::stand_in {
namespace {

using Path = char[PATH_MAX];

/// Leaves `folder` empty if this library's file is gone.
void find_own_folder(Path& folder) {
  Dl_info info = {};
  const bool is_found = dladdr(reinterpret_cast<void*>(&find_own_folder), &info) != 0 &&
                        realpath(info.dli_fname, folder) != nullptr;
  *(is_found ? std::strrchr(folder, '/') + 1 : folder) = '\0';
}

/// The library may be opened by a relative path, and the program may then change its directory.
Path folder_at_load;
[[gnu::constructor]] void note_own_folder() { find_own_folder(folder_at_load); }

void* find_in(const char* file, const char* function, Failure& failure) {
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const char* reason = dlerror();
    const bool is_missing = std::strncmp(reason, file, std::strlen(file)) == 0 &&
                            std::strstr(reason, ": cannot open") != nullptr;
    if (!is_missing || (file[0] == '/' && access(file, F_OK) == 0))
      failure.note("that does not load:", reason);
    return nullptr;
  }
  void* found = dlsym(library, function);
  if (found == nullptr) failure.note(file, kTooOld);
  return found;
}

void* find_in_folder(const Path& folder, size_t length, const char* function, Failure& failure) {
  char file[sizeof folder + sizeof kEngineFile];
  std::memcpy(file, folder, length);
  std::memcpy(file + length, kEngineFile, sizeof kEngineFile);
  return find_in(file, function, failure);
}

}  // namespace

void* find_in_engine(const char* function, Failure& failure) {
  Path folder;
  std::memcpy(folder, folder_at_load, sizeof folder);
  // The constructor of another library may run before this one's.
  if (folder[0] == '\0') find_own_folder(folder);

  void* found = nullptr;
  const size_t length = std::strlen(folder);
  if (length > 0) found = find_in_folder(folder, length, function, failure);
  const size_t name = std::strlen("onward/");
  if (found == nullptr && length > name && std::strcmp(folder + length - name - 1, "/onward/") == 0)
    found = find_in_folder(folder, length - name, function, failure);
  return found != nullptr ? found : find_in(kEngineFile, function, failure);
}

}  // namespace onward::stand_in
