// The gradient of a convolution's weights, with channels last.

#include "providers/cpu/lowering/backward.h"
#include "providers/cpu/compute/convolution/weight_gradient.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

Launch conv_weight_gradient(Setup& s, const Simd& simd) {
  if (s.size(0) == 0) {
    return
        [count = s.out_size()](const Call& call) { std::fill_n(call.out<float>(), count, 0.0F); };
  }
  const Shape x = s.shape(1);
  const Shape weights = s.out_shape();
  const int64_t groups = s.node.integer("group");
  const WeightGradient gradient = plan_weight_gradient(
      simd,
      {ops::window_of(s.node, {x.begin() + 1, x.end() - 1}, ops::spatial(weights)), s.shape()[0],
       groups, weights[1], weights[0] / groups, words_of(s.node), s.node.flag("allows_winograd")},
      s.threads());
  return [run = gradient.run, scratch = s.reserve(gradient.scratch_bytes)](const Call& call) {
    run(call.team(), call.in<float>(0), call.in<float>(1), call.out<float>(),
        call.scratch<float>(scratch));
  };
}

}  // namespace

void add_convolution_backward(KernelTable& table) {
  table.add(kConvWeightGradient, any_type, conv_weight_gradient);
}

}  // namespace onward::cpu
