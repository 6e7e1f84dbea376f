// Transposes, against the plain reference.

#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using ShapeKernels = EachIsa;

TEST_P(ShapeKernels, Transposes) {
  for (int i = 0; i < 200; ++i) {
    Shape shape = random_shape();
    shape[0] = random.awkward(product(shape, 1) > 300 ? 8 : 140);
    Ints permutation = iota(0, std::ssize(shape));
    for (int64_t k = 1; k < std::ssize(shape); ++k) {
      std::swap(permutation[k], permutation[random.between(0, k)]);
    }
    constexpr std::array kTypes = {DType::kFloat32, DType::kInt8, DType::kInt16, DType::kFloat64};
    const Tensor x = random.tensor(shape, 100).cast(kTypes[i % kTypes.size()]);
    SCOPED_TRACE(text("{} by {}", shape, permutation));
    TestGraph g;
    check(g, g.input(x).transpose(permutation), reference::transpose(x, permutation), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, ShapeKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
