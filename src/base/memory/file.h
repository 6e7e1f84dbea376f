// Reading and writing files.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "base/memory/device.h"

namespace onward {

/// Maps a whole file for reading. Errors name the path and the reason.
std::shared_ptr<Buffer> map_file(const std::filesystem::path& path);

/// Says that part of a mapped file has been used, so that its pages stop counting as this process's
/// memory. They can still be read.
void release_mapped_pages(const std::byte* start, size_t bytes);

/// Returns whether two paths lead to one file, or would once it is written, through any links.
/// Neither is opened.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// Throws if writing `target` would destroy one of the files that are `read`.
void require_not_read(const std::filesystem::path& target,
                      const std::vector<std::filesystem::path>& read);

/// An AtomicFile appears whole, on `commit`, or not at all. It takes on the permissions of the file
/// that it replaces.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  size_t size() const { return size_; }
  void commit();

 private:
  /// Returns a name beside the file's that no other draft has, not even one that a killed process
  /// left.
  std::filesystem::path draft_path() const;
  [[noreturn]] void report(int error) const;

  std::filesystem::path path_;
  /// It is empty while the draft has no name.
  std::filesystem::path draft_;
  std::FILE* file_ = nullptr;
  size_t size_ = 0;
};

}  // namespace onward
