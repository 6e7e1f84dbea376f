#include "base/system/shared_library.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/system/path.h"

namespace onward {
namespace {

namespace fs = std::filesystem;

constexpr char kListSeparator = os::kIsWindows ? ';' : ':';

struct PackageFolders {
  std::mutex mutex;
  std::vector<fs::path> folders;
};

PackageFolders& given_package_folders() {
  static PackageFolders given;
  return given;
}

std::vector<fs::path> package_folders() {
  std::vector<fs::path> folders;
  const fs::path package = os::own_binary().parent_path().parent_path();
  if (package.filename() == "onward") folders.push_back(package.parent_path());
  const std::lock_guard lock(given_package_folders().mutex);
  for (const fs::path& folder : given_package_folders().folders) {
    if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  return folders;
}

void load_all(const fs::path& folder, std::string_view prefix) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& path = entry.path();
    if (path.extension() == ".dll" && to_utf8(path.filename()).starts_with(prefix))
      SharedLibrary{path};
  }
}

/// Tries one place after another, until the library is found.
class Finder {
 public:
  explicit Finder(const LibrarySearch& search) : search_(search) {}

  SharedLibrary find() && {
    for (const fs::path& folder : search_.only_folders) {
      if (failure_.empty()) try_folder(folder);
    }
    std::string list;
    if (search_.only_folders.empty()) try_list(list = os::environment("ONWARD_LIBRARY_PATH"));
    if (library_) return std::move(*library_);
    if (!failure_.empty()) throw Unavailable{failure_, search_.remedy};
    throw Unavailable{text("{} was not found in {}{}", search_.file, join(places_),
                           list.empty() ? "" : ", as ONWARD_LIBRARY_PATH directs"),
                      search_.remedy};
  }

 private:
  void try_list(const std::string& list) {
    for (size_t begin = 0; begin <= list.size() && !library_;) {
      const size_t end = std::min(list.find(kListSeparator, begin), list.size());
      end > begin ? try_folder(utf8_path(list.substr(begin, end - begin))) : try_usual_places();
      begin = end + 1;
    }
  }

  void try_folder(const fs::path& folder) {
    if (library_) return;
    places_.push_back(to_utf8(folder));
    try {
      library_.emplace(folder / search_.file);
      if (os::kIsWindows && !search_.parts.empty()) load_all(folder, search_.parts);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNoSuchFile && failure_.empty()) failure_ = error.what();
    }
  }

  void try_usual_places() {
    // A second copy of a library that PyTorch has loaded would mix its parts with those of the
    // first.
    library_ = SharedLibrary::loaded(search_.file);
    for (const fs::path& packages : package_folders()) {
      for (const std::string& folder : search_.in_packages) try_folder(packages / folder);
    }
    if (library_) return;
    places_.emplace_back("the system's library path");
    std::string reason;
    library_ = SharedLibrary::from_system(search_.file, reason);
    if (!reason.empty() && failure_.empty())
      failure_ = text("cannot load {}: {}", search_.file, reason);
    for (const fs::path& folder : search_.usual_folders) try_folder(folder);
  }

  const LibrarySearch& search_;
  std::optional<SharedLibrary> library_;
  std::vector<std::string> places_;
  /// This says why the first file that was found did not load.
  std::string failure_;
};

}  // namespace

void set_package_folders(std::vector<fs::path> folders) {
  const std::lock_guard lock(given_package_folders().mutex);
  given_package_folders().folders = std::move(folders);
}

SharedLibrary SharedLibrary::search(const LibrarySearch& search) {
  SharedLibrary library = Finder(search).find();
  library.remedy_ = search.remedy;
  return library;
}

void* SharedLibrary::require_symbol(const char* symbol) {
  void* found = address_of(symbol);
  if (found == nullptr) {
    throw Unavailable{text("{} lacks {}, so it is too old, or another library", path_, symbol),
                      remedy_};
  }
  if (!std::exchange(is_path_full_, true)) path_ = to_utf8(os::binary_of(found));
  return found;
}

}  // namespace onward
