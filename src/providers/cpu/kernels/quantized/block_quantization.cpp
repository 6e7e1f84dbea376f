// Weights of a few bits each.

#include "ops/quantized/block_quantization.h"

#include "providers/cpu/kernels/linear/epilogue.h"
#include "providers/cpu/lowering/block_packing.h"

namespace onward::cpu {
namespace {

Launch block_linear(Setup& s, const Simd& simd) {
  const BlockLayout layout = block_layout(simd, s.node);
  Shape shape = s.shape();
  shape.back() = layout.columns;
  const Epilogue epilogue(s, simd, shape);
  const BlockGemm gemm(layout, product(shape) / layout.columns, s.node.flag("rounds_input"),
                       epilogue.activation(), s.threads());
  return [=, scratch = s.reserve(gemm.scratch_bytes())](const Call& call) {
    gemm.run(call.team(),
             {call.in<float>(0), call.in<float>(1), epilogue.target(call),
              call.in<float>(kBiasInput), epilogue.addend(call)},
             call.scratch(scratch), call.in<float>(kGateInput));
    epilogue.finish(call);
  };
}

template <int kBits>
void dequantize_block(const uint8_t* bytes, int64_t count, float scale, float zero, float* y) {
  constexpr int kCodes = 8 / kBits;
  for (int64_t i = 0; i < count; ++i) {
    for (int k = 0; k < kCodes; ++k) {
      const int code = bytes[i] >> k * kBits & ((1 << kBits) - 1);
      y[i * kCodes + k] = (static_cast<float>(code) - zero) * scale;
    }
  }
}

Launch dequantize_blocks(Setup& s) {
  const int64_t bits = s.node.integer("bits");
  const auto dequantize = bits == 2   ? dequantize_block<2>
                          : bits == 4 ? dequantize_block<4>
                                      : dequantize_block<8>;
  return [=, count = s.size(1), blocks = s.shape(1).back(), row_bytes = s.shape().back(),
          block_bytes = s.node.integer("block_size") * bits / 8](const Call& call) {
    const auto* zeros = call.in<float>(2);
    call.team().for_ranges(
        count, static_cast<double>(2 * block_bytes), [&](int64_t i, int64_t end) {
          for (; i < end; ++i) {
            const int64_t start = i % blocks * block_bytes;
            const int64_t at = i / blocks * row_bytes + start;
            dequantize(call.in<uint8_t>(0) + at, std::min(block_bytes, row_bytes - start),
                       call.in<float>(1)[i],
                       zeros != nullptr ? zeros[i] : static_cast<float>(1 << (bits - 1)),
                       call.out<float>() + at * 8 / bits);
          }
        });
  };
}

}  // namespace

void add_block_quantization(KernelTable& table) {
  table.add(kBlockLinear, any_type, block_linear);
  table.add(
      ops::kDequantizeBlocks,
      [](const Node& node) { return node.input(1)->dtype() == DType::kFloat32; },
      dequantize_blocks);
}

}  // namespace onward::cpu
