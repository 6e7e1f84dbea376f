#pragma once

#include "base/tensor.h"

namespace onward::cpu {

/// Memory for packed weights. They lie side by side in large blocks, in the order in which they are
/// used, so that they share huge pages and the prefetch for one runs on into the next.
class WeightPool {
 public:
  /// An uninitialised vector.
  Tensor allocate(DType dtype, int64_t count);

 private:
  std::shared_ptr<Buffer> block_;
  size_t used_ = 0;
  size_t total_ = 0;
};

}  // namespace onward::cpu
