// What is the same on every system.

#include "base/memory/file.h"

#include <cerrno>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/system/path.h"

namespace onward {

bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::equivalent(a, b, ignored)) return true;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  const fs::path first = resolved(a);
  return !first.empty() && first == resolved(b);
}

void require_not_read(const std::filesystem::path& target,
                      const std::vector<std::filesystem::path>& read) {
  for (const std::filesystem::path& input : read) {
    require(!is_same_file(target, input),
            "the input '{}' would be overwritten by writing '{}'; choose another name",
            to_utf8(input), to_utf8(target));
  }
}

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
