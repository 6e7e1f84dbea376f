#include <io.h>

#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/memory/file.h"
#include "base/system/os.h"
#include "base/system/path.h"
#include "base/system/win32.h"

namespace onward {
namespace {

/// A virus scanner or an indexer may have a file open for a moment.
constexpr int kReplaceTries = 20;
constexpr DWORD kReplacePauseMs = 50;

[[noreturn]] void refuse(const std::filesystem::path& path, std::string_view what) {
  fail(ErrorCode::kNoSuchFile, "expected a file, but '{}' is {}", to_utf8(path), what);
}

[[noreturn]] void cannot_read(const std::filesystem::path& path) {
  const DWORD error = GetLastError();
  if (error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND || error == ERROR_INVALID_NAME)
    fail(ErrorCode::kNoSuchFile, "there is no file '{}'; check the path", to_utf8(path));
  fail(ErrorCode::kFail, "cannot read '{}': {}", to_utf8(path), os::describe(error));
}

}  // namespace

std::shared_ptr<Buffer> map_file(const std::filesystem::path& path) {
  const os::OwnedHandle file(CreateFileW(os::long_path(path).c_str(), GENERIC_READ,
                                         FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                         nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS,
                                         nullptr));
  if (file.get() == INVALID_HANDLE_VALUE) cannot_read(path);
  if (GetFileType(file.get()) != FILE_TYPE_DISK) refuse(path, "a device or a pipe");
  BY_HANDLE_FILE_INFORMATION facts = {};
  if (GetFileInformationByHandle(file.get(), &facts) == 0) cannot_read(path);
  if ((facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0)
    refuse(path, "a folder; name the file in it");
  const size_t size = size_t{facts.nFileSizeHigh} << 32 | facts.nFileSizeLow;
  if (size == 0) {
    return std::make_shared<Buffer>(*host_device(), nullptr, 0, Buffer::Ownership::kMapped);
  }
  const os::OwnedHandle mapping(
      CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* start = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (start == nullptr) cannot_read(path);
  return std::make_shared<Buffer>(*host_device(), start, size, Buffer::Ownership::kMapped,
                                  [start] { UnmapViewOfFile(start); });
}

// Unlocking pages that are not locked takes them out of the working set.
void release_mapped_pages(const std::byte* start, size_t bytes) {
  VirtualUnlock(const_cast<std::byte*>(start), bytes);
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  draft_ = os::long_path(draft_path());
  file_ = _wfopen(draft_.c_str(), L"wbN");
  if (file_ == nullptr) report(errno);
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!draft_.empty()) DeleteFileW(draft_.c_str());
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || _commit(_fileno(file_)) != 0) report(errno);
  if (std::fclose(std::exchange(file_, nullptr)) != 0) report(errno);
  const std::wstring target = os::long_path(path_);
  for (int tries = 1; MoveFileExW(draft_.c_str(), target.c_str(),
                                  MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) == 0;
       ++tries) {
    const DWORD error = GetLastError();
    const bool is_in_use = error == ERROR_SHARING_VIOLATION || error == ERROR_ACCESS_DENIED;
    if (!is_in_use || tries == kReplaceTries) {
      fail(ErrorCode::kFail, "cannot write '{}': {}{}", to_utf8(path_), os::describe(error),
           is_in_use ? "; close any program that has it open" : "");
    }
    Sleep(kReplacePauseMs);
  }
  draft_.clear();
}

}  // namespace onward
