// What is the same on every system.

#include "base/file.h"

#include <cerrno>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/path.h"

namespace onward {

void AtomicFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) report(errno);
  size_ += bytes.size();
}

std::filesystem::path AtomicFile::draft_path() const {
  std::random_device random;
  return path_.parent_path() / text(".onward-{:08x}{:08x}.tmp", random(), random());
}

void AtomicFile::report(int error) const {
  fail(ErrorCode::kFail, "cannot write '{}': {}", to_utf8(path_),
       std::generic_category().message(error));
}

}  // namespace onward
