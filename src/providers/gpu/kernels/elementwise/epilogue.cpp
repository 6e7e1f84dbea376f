#include "providers/gpu/kernels/elementwise/epilogue.h"

#include "providers/gpu/kernels/libraries.h"

namespace onward::gpu {

Epilogue epilogue_of(const Setup& s) {
  if (!s.node.has("activation")) return {};
  return {s.has(2), s.has(3), static_cast<Activation>(s.node.integer("activation"))};
}

Launch with_epilogue(Setup& s, const Gpu& gpu, const std::optional<Problem>& whole,
                     const std::array<Array, 2>& factors, const Shape& shape,
                     const Shape& bias_shape, FunctionRef<Launch(const Array& sums)> plain) {
  const Epilogue epilogue = epilogue_of(s);
  if (epilogue.is_empty()) return plain(output(s));
  // A residual may broadcast, or make the sums do so.
  const bool has_own_shape = shape == s.out_shape();
  std::optional<Refusal> refusal;
  if (whole && has_own_shape && (!epilogue.has_residual || s.shape(3) == shape)) {
    Offer offer = ask_library(gpu, *whole);
    if (auto* routine = std::get_if<Routine>(&offer)) {
      return run_routine(
          s, gpu, std::move(*routine),
          {factors[0], factors[1], output(s), input_if_given(s, 2), input_if_given(s, 3)});
    }
    // Libraries fuse only some sizes, and the work itself may still be theirs.
    refusal = Refusal{"for the epilogue, " + std::get<Refusal>(offer).reason};
  }

  const Array sums = has_own_shape ? output(s) : scratch(s, s.out_dtype(), product(shape));
  std::vector<Shaped> operands = {{sums, shape}};
  if (epilogue.has_residual) operands.push_back(shaped_input(s, 3));
  if (epilogue.has_bias) operands.push_back({input(s, 2), bias_shape});
  FusedChain chain = {"result = v0;\n"};
  for (size_t k = 1; k < operands.size(); ++k) chain.statements += text("result += v{};\n", k);
  if (epilogue.activation == Activation::kRelu) chain.statements += "result = LARGER(result, 0);\n";
  if (epilogue.activation == Activation::kTanhGelu) {
    chain.statements +=
        "result *= 0.5f + 0.5f * tanh(0.7978845608f * result * (1 + 0.044715f * result * "
        "result));\n";
  }
  Launch both = in_order(
      {plain(sums), evaluate_chain(gpu, s.node, chain, operands, {output(s)}, s.out_shape())});
  return refusal ? fall_back(gpu, std::move(*refusal), std::move(both)) : both;
}

}  // namespace onward::gpu
