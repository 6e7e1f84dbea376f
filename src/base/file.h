// Reading and writing files.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

#include "base/device.h"

namespace onward {

/// Maps a whole file for reading. Errors name the path and the reason.
std::shared_ptr<Buffer> map_file(const std::filesystem::path& path);

/// Says that part of a mapped file has been used, so that its pages stop counting as this process's
/// memory. They can still be read.
void release_mapped_pages(const std::byte* start, size_t bytes);

/// A file that appears whole, on `commit`, or not at all.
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
  [[noreturn]] void report(int error) const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::FILE* file_ = nullptr;
  size_t size_ = 0;
};

}  // namespace onward
