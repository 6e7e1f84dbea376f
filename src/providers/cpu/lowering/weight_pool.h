#pragma once

#include <map>

#include "graph/graph.h"

namespace onward::cpu {

/// A WeightPool holds packed weights. They lie side by side in large blocks, in the order in which
/// they are used, so that they share huge pages and the prefetch for one runs on into the next.
class WeightPool {
 public:
  /// Returns a constant of `count` numbers that `fill` writes, unless `weights` has been packed
  /// this way already. `layout` tells apart the ways in which one constant may be packed.
  template <class T, class Fill>
  Value* pack_once(Graph& graph, const Value* weights, int64_t layout, int64_t count,
                   const Fill& fill) {
    Value*& packed = packed_[{weights, layout}];
    if (packed == nullptr || packed->constant() == nullptr) {
      const Tensor tensor = allocate(dtype_of<T>(), count);
      if (count > 0) fill(tensor.data<T>());
      weights->constant()->release_pages();
      packed = graph.add_constant(tensor, weights->name);
    }
    return packed;
  }

  /// Allocates an uninitialised vector.
  Tensor allocate(DType dtype, int64_t count);

 private:
  std::map<std::pair<const Value*, int64_t>, Value*> packed_;
  std::shared_ptr<Buffer> block_;
  size_t used_ = 0;
  size_t total_ = 0;
};

}  // namespace onward::cpu
