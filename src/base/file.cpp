// What is the same on every system.

#include "base/file.h"

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/path.h"

namespace onward {

void AtomicFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) report(errno);
  size_ += bytes.size();
}

void AtomicFile::report(int error) const {
  fail(ErrorCode::kFail, "cannot write '{}': {}", to_utf8(path_),
       std::generic_category().message(error));
}

}  // namespace onward
