#include "quantization/spool.h"

#include <atomic>

#include "base/error.h"
#include "base/system/path.h"

namespace onward::quantization {

Spool::Spool(const std::filesystem::path& folder) {
  static std::atomic<int64_t> count = 0;
  path_ = folder / text("spool-{}", count++);
  file_.open(path_, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  require_good();
}

Spool::~Spool() {
  file_.close();
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

void Spool::add(const Tensor& tensor) {
  entries_.push_back({tensor.dtype(), tensor.shape(), file_.seekp(0, std::ios::end).tellp()});
  file_.write(tensor.chars().data(), std::ssize(tensor.chars())).flush();
  require_good();
}

Tensor Spool::read(size_t i) {
  const auto& [dtype, shape, offset] = entries_.at(i);
  Tensor tensor(dtype, shape);
  file_.seekg(offset).read(tensor.data<char>(), std::ssize(tensor.chars()));
  require_good();
  return tensor;
}

void Spool::require_good() const {
  if (file_.good()) return;
  fail(ErrorCode::kFail,
       "cannot keep activations in '{}'; make room there, or name another folder in TMPDIR",
       to_utf8(path_.parent_path()));
}

}  // namespace onward::quantization
