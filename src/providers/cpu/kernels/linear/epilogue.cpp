#include "providers/cpu/kernels/linear/epilogue.h"

#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {

Epilogue::Epilogue(Setup& s, const Simd& simd, const Shape& product_shape, bool kernel_can_add)
    : simd_(&simd), activation_(activation_of(s.node)) {
  if (!s.has(kResidualInput)) return;
  s.allow_in_place(kResidualInput);
  if (kernel_can_add && s.shape(kResidualInput) == product_shape) return;
  walk_ = Walk::broadcasting(s.out_shape(), {product_shape, s.shape(kResidualInput)});
  scratch_ = s.reserve(product(product_shape) * sizeof(float));
}

const float* Epilogue::addend(const Call& call) const {
  return walk_ ? nullptr : call.in<float>(kResidualInput);
}

float* Epilogue::target(const Call& call) const {
  return walk_ ? call.scratch<float>(scratch_) : call.out<float>();
}

void Epilogue::finish(const Call& call) const {
  if (!walk_) return;
  walk_->run(call.team(), 1, [&](const Walk::Offsets& at, int64_t count) {
    float* y = call.out<float>() + at[0];
    simd_->binary(simd::Operator::kAdd, target(call) + at[1], walk_->steps()[1],
                  call.in<float>(kResidualInput) + at[2], walk_->steps()[2], y, count);
    simd_->unary(activation_, y, y, count);
  });
}

}  // namespace onward::cpu
