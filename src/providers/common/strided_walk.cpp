#include "providers/common/strided_walk.h"

namespace onward {

StridedWalk::StridedWalk(const Shape& shape, const std::vector<Ints>& given)
    : strides(given.size()) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool continues = !sizes.empty();
    for (size_t i = 0; i < given.size() && continues; ++i)
      continues = strides[i].back() == given[i][axis] * shape[axis];
    if (!continues) {
      sizes.push_back(1);
      for (Ints& each : strides) each.push_back(0);
    }
    sizes.back() *= shape[axis];
    for (size_t i = 0; i < given.size(); ++i) strides[i].back() = given[i][axis];
  }
  if (!sizes.empty()) return;
  sizes = {1};
  strides.assign(given.size(), {0});
}

ReductionWalks reduction_walks(const Shape& shape, const Ints& axes) {
  Shape kept = shape;
  Shape reduced(shape.size(), 1);
  for (const int64_t axis : axes) std::swap(kept[axis], reduced[axis]);
  return {StridedWalk(kept, {strides_of(shape)}), StridedWalk(reduced, {strides_of(shape)})};
}

}  // namespace onward
