#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/file.h"

namespace onward {
namespace {

std::string describe(int error) { return std::generic_category().message(error); }

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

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
  static std::atomic<int> drafts = 0;
  draft_ = path_.parent_path() / text(".onward-{}-{}.tmp", getpid(), drafts++);
  file_ = std::fopen(draft_.c_str(), "wbx");
  if (file_ == nullptr) report(errno);
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) report(errno);
  if (std::fclose(std::exchange(file_, nullptr)) != 0) report(errno);
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) report(errno);
  draft_.clear();
}

}  // namespace onward
