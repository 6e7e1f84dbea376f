// Opening shared libraries at run time: vendors' libraries, image codecs, MPI and plug-ins. Since
// none is linked, one binary loads everywhere.
#pragma once

#include <vector>

#include "base/system/os.h"

namespace onward {

/// Thrown while finding out whether a provider, or a library, works here.
struct Unavailable {
  std::string reason;
  std::string remedy;
};

/// Names Python's package folders, in which wheels such as NVIDIA's may lie. The folder that holds
/// Onward's own package is searched in any case.
void set_package_folders(std::vector<std::filesystem::path> folders);

/// Says where to look for a library, and what to tell the user if it is not found.
struct LibrarySearch {
  std::string file;
  /// If there are any, the file is taken from the first of these that has it, and from nowhere
  /// else.
  std::vector<std::filesystem::path> only_folders = {};
  /// These folders are tried within each package folder.
  std::vector<std::string> in_packages = {};
  /// These are tried after the system's own search.
  std::vector<std::filesystem::path> usual_folders = {};
  std::string remedy;
  /// The library may load more files from its own folder later, where Windows would not look. Those
  /// whose names start with this are loaded at once.
  std::string parts = {};
};

/// A library is never unloaded, since its threads and callbacks may live on.
class SharedLibrary {
 public:
  /// Opens this very file. Throws an Error that names the path and the reason.
  explicit SharedLibrary(const std::filesystem::path& path);

  /// Throws Unavailable, naming each place that was tried. ONWARD_LIBRARY_PATH, if set, lists the
  /// folders to search in place of the usual ones, for which an empty entry stands.
  static SharedLibrary search(const LibrarySearch& search);
  /// Looks in the system's folders, and never in the working directory. If the file is there but
  /// does not load, `reason` says why.
  static std::optional<SharedLibrary> from_system(const std::string& file, std::string& reason);
  /// Returns the library of this file name, if the process has loaded one already.
  static std::optional<SharedLibrary> loaded(const std::string& file);
  /// Returns the program itself, with all that it was linked with.
  static SharedLibrary program();

  /// Returns null if the library lacks the symbol.
  template <class T = void>
  T* find(const char* symbol) const {
    return reinterpret_cast<T*>(address_of(symbol));
  }
  bool has(const char* symbol) const { return address_of(symbol) != nullptr; }
  /// Throws Unavailable if the library lacks the symbol.
  template <class Function>
  void bind(Function*& function, const char* symbol) {
    function = reinterpret_cast<Function*>(require_symbol(symbol));
  }
  /// This is the library's full path once a symbol is bound, and until then the name that it was
  /// opened by.
  const std::string& path() const { return path_; }
  /// This is what the operating system calls it.
  void* handle() const { return handle_; }

 private:
  SharedLibrary(void* handle, std::string name) : handle_(handle), path_(std::move(name)) {}

  void* address_of(const char* symbol) const;
  void* require_symbol(const char* symbol);

  void* handle_ = nullptr;
  std::string path_;
  bool is_path_full_ = false;
  std::string remedy_ = "use another";
};

/// These serve the X-macros that list an API as (result, name, parameters...).
#define ONWARD_DECLARE_FUNCTION(Result, name, ...) Result (*name)(__VA_ARGS__) = nullptr;
#define ONWARD_BIND_FUNCTION(Result, name, ...) library.bind(name, #name);

}  // namespace onward
