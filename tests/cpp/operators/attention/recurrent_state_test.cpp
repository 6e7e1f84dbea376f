// The ragged forms of recurrent layers, against the decompositions of their usual forms.

#include "ops/attention/recurrent_state.h"

#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

class RecurrentStateKernels : public EachIsa {
 protected:
  /// Takes the inputs for one sequence, whose length is on `axis`. The ragged form has its state in
  /// the last of three slots, and writes the first. Compares the result and the new state.
  void check_ragged(const char* usual, const char* ragged,
                    const std::vector<std::optional<Tensor>>& inputs, const Ints& timed,
                    int64_t axis, const Attributes& attributes = {}) {
    const int64_t length = inputs[0].value().shape()[axis];
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          Values values;
          for (const auto& input : inputs)
            values.push_back(input ? static_cast<Value*>(fixed(g, *input, dtype)) : nullptr);
          const auto swapped = [&](Value* x) {
            Ints order = iota(0, x->rank());
            std::swap(order[0], order[axis]);
            return g.b(x).transpose(order);
          };
          const bool is_ragged = dtype == DType::kFloat32;
          if (is_ragged) {
            for (const int64_t i : timed) {
              if (values[i] != nullptr) values[i] = swapped(values[i]);
            }
            const Expr state = g.b(values[ops::kStateInput]);
            values[ops::kStateInput] = g.b.concat({state * 7, state * 9, state});
            values.push_back(g.input(Tensor::of(Ints{0, length, 0}, {1, 3})));
            values.push_back(g.input(Tensor::of(Ints{2, 0}, {1, 2})));
          }
          const Values results = g.b.node(is_ragged ? ragged : usual, values, attributes, 2);
          const Expr y = is_ragged ? swapped(results[0]) : g.b(results[0]);
          return g.b.concat({y.reshape({-1}), g.b(results[1]).slice(0, 0, 1).reshape({-1})});
        },
        2e-5);
  }
};

TEST_P(RecurrentStateKernels, CausalConv) {
  for (int i = 0; i < 8; ++i) {
    const int64_t channels = random.pick({5, 32});
    const int64_t taps = random.between(2, 4);
    const int64_t dilation = random.between(1, 2);
    check_ragged(
        ops::kCausalConv, ops::kRaggedCausalConv,
        {random.tensor({1, channels, random.between(1, 9)}), random.tensor({channels, 1, taps}),
         i % 2 == 0 ? std::optional(random.tensor({channels})) : std::nullopt,
         random.tensor({1, channels, (taps - 1) * dilation})},
        {0}, 2, {{"dilation", dilation}});
  }
}

TEST_P(RecurrentStateKernels, LinearRecurrence) {
  for (int i = 0; i < 8; ++i) {
    const int64_t length = random.between(1, 5);
    const int64_t depth = random.awkward(20);
    const int64_t width = random.pick({3, 17, 131});
    const Tensor decay = random.tensor({1, length, 2, random.pick({1, depth})}, 0.3F);
    const Tensor rate = random.tensor({1, length, random.between(1, 2)});
    check_ragged(
        ops::kLinearRecurrence, ops::kRaggedLinearRecurrence,
        {random.tensor({1, length, random.pick({2, 6}), depth}),
         random.tensor({1, length, 2, depth}, 0.3F), random.tensor({1, length, 2, width}),
         random.tensor({1, 2, depth, width}), i % 2 == 0 ? std::optional(decay) : std::nullopt,
         i % 4 < 2 ? std::optional(rate) : std::nullopt},
        {0, 1, 2, 4, 5}, 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, RecurrentStateKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
