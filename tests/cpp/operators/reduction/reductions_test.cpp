// Reductions, against the plain reference.

#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using reference::larger;
using reference::smaller;

using ReductionKernels = EachIsa;

TEST_P(ReductionKernels, Reductions) {
  const std::vector<std::pair<const char*, std::function<double(double, double)>>> cases = {
      {"ReduceSum", std::plus()}, {"ReduceMax", larger}, {"ReduceMin", smaller}};
  for (int i = 0; i < 90; ++i) {
    const auto& [op, f] = cases[i % cases.size()];
    const Tensor x = random.tensor(i < 3 ? Shape{2, 20'001} : random_shape());
    if (i % 5 == 4) x.data<float>()[random.between(0, x.size() - 1)] = NAN;
    Ints axes = iota(0, x.rank());
    std::erase_if(axes, [&](int64_t) { return random.flip(); });
    SCOPED_TRACE(text("{} of {} over {}", op, x.shape(), axes));
    TestGraph g;
    check(g, g.input(x).reduce(op, axes), reference::reduce(x, axes, f), 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, ReductionKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
