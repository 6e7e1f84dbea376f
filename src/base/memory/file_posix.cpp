#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/memory/file.h"
#include "base/system/path.h"

namespace onward {
namespace {

std::string describe(int error) { return std::generic_category().message(error); }

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

std::filesystem::path folder_of(const std::filesystem::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

std::string link_to(int descriptor) { return text("/proc/self/fd/{}", descriptor); }

/// Opens a file with no name, of which a killed process leaves nothing. Returns null on systems
/// that have no such files.
std::FILE* open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  Descriptor file{open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)};
  if (file.number >= 0 && access(link_to(file.number).c_str(), F_OK) == 0)
    return fdopen(std::exchange(file.number, -1), "wb");
#endif
  return nullptr;
}

}  // namespace

std::shared_ptr<Buffer> map_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) {
    const int error = errno;
    if (error == ENOENT || error == ENOTDIR) {
      fail(ErrorCode::kNoSuchFile, "there is no file '{}'; check the path", path.string());
    }
    fail(ErrorCode::kFail, "cannot read '{}': {}", path.string(), describe(error));
  }
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::kNoSuchFile, "expected a file, but '{}' is {}", path.string(),
         S_ISDIR(status.st_mode) ? "a folder; name the file in it" : "a device or a pipe");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) {
    return std::make_shared<Buffer>(*host_device(), nullptr, 0, Buffer::Ownership::kMapped);
  }
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (start == MAP_FAILED) {
    fail(ErrorCode::kFail, "cannot read '{}': {}", path.string(), describe(errno));
  }
  return std::make_shared<Buffer>(*host_device(), start, size, Buffer::Ownership::kMapped,
                                  [start, size] { munmap(start, size); });
}

void release_mapped_pages(const std::byte* start, size_t bytes) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(start) % page;
  madvise(const_cast<std::byte*>(start - lead), bytes + lead, MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat old {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  // Renaming would replace a device or a pipe too.
  if (replaces && !S_ISREG(old.st_mode) && !S_ISDIR(old.st_mode))
    fail(ErrorCode::kFail, "cannot write '{}': it is not a regular file", to_utf8(path_));
  file_ = open_nameless(folder_of(path_));
  if (file_ == nullptr) {
    draft_ = draft_path();
    file_ = std::fopen(draft_.c_str(), "wbxe");
  }
  if (file_ == nullptr) report(errno);
  if (replaces) fchmod(fileno(file_), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) report(errno);
  if (draft_.empty()) {
    draft_ = draft_path();
    if (linkat(AT_FDCWD, link_to(fileno(file_)).c_str(), AT_FDCWD, draft_.c_str(),
               AT_SYMLINK_FOLLOW) != 0)
      report(errno);
  }
  if (std::fclose(std::exchange(file_, nullptr)) != 0) report(errno);
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) report(errno);
  draft_.clear();
  // Syncing the folder makes the new name outlast a power cut. Some file systems cannot do that,
  // and the file is whole anyway.
  const Descriptor folder{open(folder_of(path_).c_str(), O_RDONLY | O_CLOEXEC)};
  if (folder.number >= 0) fsync(folder.number);
}

}  // namespace onward
