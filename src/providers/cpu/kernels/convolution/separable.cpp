// A depthwise convolution together with what comes before and after it, a row at a time.

#include "providers/cpu/lowering/separable.h"
#include "providers/cpu/compute/convolution/depthwise_rows.h"
#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/kernels/linear/epilogue.h"
#include "providers/cpu/lowering/integer_ops.h"

namespace onward::cpu {
namespace {

simd::Coding as_coding(const simd::ByteCoding& bytes) {
  return {&bytes.scale, &bytes.zero, 0, 8, bytes.is_signed};
}

class Separable {
 public:
  Separable(Setup& s, const Simd& simd, const ops::Window& window, const Shape& result)
      : simd_(&simd),
        epilogue_(s, simd, result),
        expands_(s.has(kExpansionInput)),
        projects_(s.has(kProjectionInput)),
        input_coding_(coding_of(s.node, "input_coding")),
        result_coding_(coding_of(s.node, "result_coding")),
        expansion_activation_(activation_of(s.node, "expansion_activation")),
        input_channels_(s.shape().back()),
        channels_(s.node.integer("group")),
        filters_(result.back()),
        input_pixels_(window[1].input),
        pixels_(window[1].output),
        rows_(simd, window, result[0], channels_, activation_of(s.node, "depthwise_activation"),
              s.threads()),
        scratch_(s.reserve(rows_.scratch_bytes())) {}

  void operator()(const Call& call) const {
    const auto input = [&](int64_t row, float* spare) { return make_input(call, row, spare); };
    const auto finish = [&](int64_t row, const float* result) { use_result(call, row, result); };
    float* output = projects_ || result_coding_ ? nullptr : call.out<float>();
    rows_.run(call.team(), {call.in<float>(1), call.in<float>(kBiasInput), input, output, finish},
              call.scratch<float>(scratch_));
    epilogue_.finish(call);
  }

 private:
  const float* make_input(const Call& call, int64_t row, float* spare) const {
    const int64_t size = input_pixels_ * input_channels_;
    if (size == 0) return spare;
    if (input_coding_) {
      simd_->dequantize(as_coding(input_coding_), call.in<uint8_t>(0) + row * size, spare, size);
      return spare;
    }
    const float* x = call.in<float>(0) + row * size;
    if (!expands_) return x;
    multiply_small(*simd_,
                   {x, call.in<float>(kExpansionInput), spare, call.in<float>(kExpansionInput + 1)},
                   input_pixels_, channels_, input_channels_, input_channels_, channels_,
                   expansion_activation_);
    return spare;
  }

  void use_result(const Call& call, int64_t row, const float* result) const {
    const int64_t size = pixels_ * filters_;
    if (result_coding_) {
      simd_->quantize(as_coding(result_coding_), result, call.out<uint8_t>() + row * size, size);
    }
    if (!projects_) return;
    const float* addend = epilogue_.addend(call);
    multiply_small(
        *simd_,
        {result, call.in<float>(kProjectionInput), epilogue_.target(call) + row * size,
         call.in<float>(kProjectionInput + 1), addend != nullptr ? addend + row * size : nullptr},
        pixels_, filters_, channels_, channels_, filters_, epilogue_.activation());
  }

  const Simd* simd_;
  Epilogue epilogue_;
  bool expands_;
  bool projects_;
  simd::ByteCoding input_coding_;
  simd::ByteCoding result_coding_;
  simd::Activation expansion_activation_;
  int64_t input_channels_;
  int64_t channels_;
  int64_t filters_;
  int64_t input_pixels_;
  int64_t pixels_;
  DepthwiseRows rows_;
  size_t scratch_;
};

Launch separable(Setup& s, const Simd& simd) {
  const Shape x = s.shape();
  const Shape& weights = s.node.ints("weight_shape");
  const ops::Window window = ops::window_of(s.node, {x[1], x[2]}, {weights[2], weights[3]});
  return Separable(s, simd, window,
                   {x[0], window[0].output, window[1].output, s.node.integer("filters")});
}

}  // namespace

void add_separable(KernelTable& table) { table.add(kSeparable, any_type, separable); }

}  // namespace onward::cpu
