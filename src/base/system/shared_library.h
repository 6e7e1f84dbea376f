// Finding a vendor's shared library at run time, so that one binary loads everywhere.
#pragma once

#include <vector>

#include "base/system/os.h"

namespace onward {

/// Thrown while finding out whether a provider, or a library, works here.
struct Unavailable {
  std::string reason;
  std::string remedy;
};

/// Python's, in which wheels such as NVIDIA's may lie. The folder that holds Onward's own package
/// is searched in any case.
void set_package_folders(std::vector<std::filesystem::path> folders);

struct LibrarySearch {
  std::string file;
  /// Within each package folder.
  std::vector<std::string> in_packages = {};
  /// Tried after the system's own search.
  std::vector<std::filesystem::path> usual_folders = {};
  std::string remedy;
  /// How the names start of the files beside it that it loads later. Windows would not look there.
  std::string parts = {};
};

class SharedLibrary {
 public:
  /// ONWARD_LIBRARY_PATH, if set, lists the only folders to search; an empty entry there stands for
  /// the usual places. Throws Unavailable, naming them all.
  explicit SharedLibrary(LibrarySearch search);
  /// One that is loaded already.
  SharedLibrary(os::Library library, std::string name)
      : search_{.file = std::move(name), .remedy = "use another"}, library_(library) {}

  bool has(const char* symbol) const { return library_.value().find(symbol) != nullptr; }
  /// Throws Unavailable if it lacks the symbol.
  template <class Function>
  void bind(Function*& function, const char* symbol) {
    function = reinterpret_cast<Function*>(find(symbol));
  }
  /// Once a symbol is bound.
  const std::string& path() const { return path_; }

 private:
  void try_folder(const std::filesystem::path& folder);
  void try_usual_places();
  void* find(const char* symbol);

  LibrarySearch search_;
  std::optional<os::Library> library_;
  std::string path_;
  std::vector<std::string> places_;
  std::string failure_;
};

/// For the X-macros that list an API as (result, name, parameters...).
#define ONWARD_DECLARE_FUNCTION(Result, name, ...) Result (*name)(__VA_ARGS__) = nullptr;
#define ONWARD_BIND_FUNCTION(Result, name, ...) library.bind(name, #name);

}  // namespace onward
