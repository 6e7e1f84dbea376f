// The float32 kernels of a backward pass, against the same graphs in float64, which run through
// their decompositions. tests/python/operators/test_gradients.py checks those against finite
// differences.

#include <cmath>

#include "ops/attention/attention.h"
#include "ops/random/dropout.h"
#include "ops/training/training.h"
#include "support/kernel_fixture.h"
#include "training/gradients/differentiate.h"

namespace onward::testing {
namespace {

using Inputs = std::vector<Expr>;

/// Their shapes are fixed, as those of weights are.
Inputs inputs_for(TestGraph& g, const std::vector<Tensor>& tensors, DType dtype) {
  Inputs inputs;
  for (const Tensor& tensor : tensors)
    inputs.emplace_back(g.input(tensor.cast(dtype)))->facts.shape = to_dims(tensor.shape());
  return inputs;
}

class TrainingKernels : public EachIsa {
 protected:
  /// The tolerance is a share of each output's largest number. Returns the operators that ran.
  std::string check_outputs(const std::vector<Tensor>& tensors,
                            const std::function<Values(Builder&, const Inputs&)>& build,
                            double tolerance = 2e-5) {
    const auto graph_in = [&](DType dtype) {
      auto g = std::make_unique<TestGraph>();
      for (Value* output : build(g->b, inputs_for(*g, tensors, dtype))) g->output(output);
      return g;
    };
    const auto g = graph_in(DType::kFloat32);
    const auto session = g->session(config(1));
    const std::vector<Tensor> actual = tensors_of(session->run(g->feeds()));
    const std::vector<Tensor> expected = graph_in(DType::kFloat64)->run();
    for (size_t i = 0; i < actual.size(); ++i) {
      const std::vector<double> values = expected[i].to_doubles();
      double largest = 0.1;
      for (const double x : values) largest = std::max(largest, std::abs(x));
      EXPECT_EQ(actual[i].shape(), expected[i].shape());
      EXPECT_TRUE(is_close(actual[i], values, tolerance, largest)) << "output " << i;
    }
    EXPECT_TRUE(g->run(config(3)) == actual);
    return ops_of(session->graph());
  }

  /// Checks the result, and each input's gradient.
  std::string check_gradients(std::vector<Tensor> tensors,
                              const std::function<Expr(Builder&, const Inputs&)>& build,
                              double tolerance = 2e-5) {
    TestGraph trial;
    tensors.push_back(random.tensor(
        build(trial.b, inputs_for(trial, tensors, DType::kFloat32))->facts.static_shape().value()));
    const auto with_gradients = [&](Builder& b, const Inputs& inputs) {
      const Expr y = build(b, inputs);
      Values results =
          training::differentiate(b.graph(), {y}, {inputs.back()},
                                  {inputs.begin(), inputs.end() - 1}, training::gradient_rules());
      results.push_back(y);
      return results;
    };
    return check_outputs(tensors, with_gradients, tolerance);
  }

  void check_convolutions(double tolerance) {
    for (int i = 0; i < 12; ++i) {
      const bool is_usual = i < 4;  // These cases suit Winograd's method.
      const int64_t groups = is_usual ? 1 : random.pick({1, 1, 2, 9});
      const auto width = [&] {
        return is_usual ? random.between(30, 36) : groups == 9 ? 1 : random.awkward(20);
      };
      const int64_t kernel = is_usual ? 3 : random.between(1, 4);
      const int64_t stride = is_usual ? 1 : random.between(1, 2);
      const Ints pads = {random.between(0, 2), random.between(0, 1), random.between(0, 1),
                         random.between(0, 2)};
      const int64_t channels = width();
      const int64_t size = i == 0 ? 26 : random.between(4, 9);
      const Tensor x = random.tensor({3, groups * channels, size, size + 1});
      const Tensor w = random.tensor({groups * width(), channels, kernel, kernel});
      SCOPED_TRACE(text("x {}, w {}, stride {}, pads {}", x.shape(), w.shape(), stride, pads));
      const auto conv = [&](Builder& b, const Inputs& in) {
        return b.op("Conv", {in[0], in[1]},
                    {{"group", groups}, {"strides", Ints{stride, stride}}, {"pads", pads}});
      };
      EXPECT_NE(check_gradients({x, w}, conv, tolerance).find("ConvWeightGradient"),
                std::string::npos);
    }
  }

  void check_products(double tolerance) {
    for (int i = 0; i < 12; ++i) {
      // The cases have one block of rows, several, or enough for the threads to take whole parts.
      const int64_t rows = i == 0       ? 9001
                           : i % 4 == 0 ? random.between(513, 1100)
                                        : random.awkward(70) - 1;
      const int64_t k = random.awkward(70);
      const int64_t n = random.awkward(70);
      const bool is_transposed = random.flip();
      const auto product = [&](Builder&, const Inputs& in) {
        return in[0].with("MatMul", is_transposed ? in[1].transpose({1, 0}) : in[1]) + in[2];
      };
      const std::string ops = check_gradients(
          {random.tensor({rows, k}), random.tensor(is_transposed ? Shape{n, k} : Shape{k, n}),
           random.tensor({n})},
          product, tolerance);
      EXPECT_NE(ops.find("TransposedProduct"), std::string::npos);
    }
  }

  static Expr key(Builder& b) { return b.constant(Tensor::of<uint32_t>({0xFFFFFF00, 12345})); }
};

TEST_P(TrainingKernels, Convolutions) { check_convolutions(2e-5); }

TEST_P(TrainingKernels, Products) { check_products(2e-5); }

TEST_P(TrainingKernels, InBf16) {
  if (!has_bf16()) GTEST_SKIP();
  precision = Precision::kBFloat16;
  check_convolutions(3e-2);
  check_products(3e-2);
}

TEST_P(TrainingKernels, Attention) {
  for (int i = 0; i < 16; ++i) {
    const int64_t queries = i % 4 == 0 ? random.between(65, 140) : random.awkward(30);
    const int64_t keys = i % 4 == 1 ? random.between(129, 200) : random.awkward(70);
    const int64_t depth = random.awkward(i % 4 == 2 ? 70 : 20);
    const int64_t shared = random.pick({1, 2});
    const bool drops = random.flip();
    const bool replaces = random.flip();
    // The mask is causal, and may leave some queries nothing.
    Tensor kept(DType::kBool, {queries, keys});
    const int64_t lead = random.between(-2, keys);
    for (int64_t at = 0; at < kept.size(); ++at)
      kept.data<bool>()[at] = at % keys <= at / keys + lead;
    const auto attend = [&](Builder& b, const Inputs& in) {
      const Ints swap = {0, 2, 1, 3};
      const Expr mask = b.constant(kept);
      return b
          .op(ops::kScaledAttention,
              {in[0].transpose(swap), in[1].transpose({0, 1, 3, 2}), in[2],
               b.where(mask, in[0].like(0), in[0].like(-HUGE_VAL)),
               replaces ? static_cast<Value*>(mask) : nullptr,
               drops ? static_cast<Value*>(key(b)) : nullptr},
              {{"scale", 0.5}, {"zero_nan_rows", 1}, {"dropout", 0.25}})
          .transpose(swap);
    };
    SCOPED_TRACE(text("{} queries, {} keys, depth {}", queries, keys, depth));
    const std::string ops = check_gradients(
        {random.tensor({2, queries, 2, depth}), random.tensor({2, shared, depth, keys}),
         random.tensor({2, shared, keys, random.awkward(40)})},
        attend);
    EXPECT_EQ(ops.find("MatMul"), std::string::npos);
  }
}

TEST_P(TrainingKernels, Norms) {
  for (int i = 0; i < 8; ++i) {
    const int64_t rows = i == 0 ? 700 : random.awkward(40) + 3;
    const int64_t width = random.awkward(70) + 3;
    const std::vector<Tensor> tensors = {random.tensor({rows, width, 2}), random.tensor({width}),
                                         random.tensor({width})};
    const auto channels = [](Builder& b, const Inputs& in) {
      const Expr unused =
          b.constant(Tensor::of(std::vector<float>(in[1]->dim(0).value())).cast(in[0]->dtype()));
      return b.op("BatchNormalization", {in[0] + 3, in[1], in[2], unused, unused},
                  {{"training_mode", 1}});
    };
    const auto layer = [&](Builder& b, const Inputs& in) {
      const Expr x = in[0].transpose({0, 2, 1}) + 3;
      return i % 2 == 0 ? b.op("LayerNormalization", {x, in[1], in[2]})
                        : b.op("RMSNormalization", {x, in[1]}) + in[2];
    };
    EXPECT_NE(check_gradients(tensors, channels).find("ChannelSums"), std::string::npos);
    EXPECT_NE(check_gradients(tensors, layer).find("NormGradient"), std::string::npos);
  }
}

TEST_P(TrainingKernels, MaxPoolWithTies) {
  for (int i = 0; i < 6; ++i) {
    const Tensor x =
        random.tensor({2, random.awkward(40), 7, 9}, 3).cast(DType::kInt8).cast(DType::kFloat32);
    const Ints strides = {random.between(1, 3), random.between(1, 3)};
    check_gradients({x}, [&](Builder&, const Inputs& in) {
      return in[0].then(
          "MaxPool",
          {{"kernel_shape", Ints{3, 3}}, {"strides", strides}, {"pads", Ints{1, 0, 1, 1}}});
    });
  }
}

TEST_P(TrainingKernels, GeluAndDropout) {
  for (const char* form : {"none", "tanh"}) {
    const auto both = [&](Builder& b, const Inputs& in) {
      return b.op(ops::kKeyedDropout, {in[0].then("Gelu", {{"approximate", form}}), key(b)},
                  {{"ratio", 0.3}});
    };
    check_gradients({random.tensor({1003}, 15)}, both, 4e-6);
  }
}

TEST_P(TrainingKernels, AdamAndNorm) {
  const Shape shape = {random.between(1, 5000)};
  const auto update = [&](Builder& b, const Inputs& in) {
    const Expr settings =
        b.constant(Tensor::of<float>({0.1, 0.9, 0.1, 0.99, 0.01, 0.999, 0.02, 3, 1e-3}))
            .cast(in[0]->dtype());
    Values results = {in[1].then("ReduceSumSquare")};
    for (const double applies : {0, 1}) {
      std::ranges::copy(b.node(ops::kAdamUpdate,
                               {in[0], in[1], in[2], in[3] * in[3], settings, in[0].like(0.5),
                                b.scalar(DType::kBool, applies)},
                               {}, 3),
                        std::back_inserter(results));
    }
    return results;
  };
  check_outputs(
      {random.tensor(shape), random.tensor(shape), random.tensor(shape), random.tensor(shape)},
      update, 2e-6);
}

TEST_P(TrainingKernels, RoundingIsACast) {
  std::vector<float> numbers = {0.0F,      -0.0F, 65504,    65519.9F,   65520,        -3.4e38F,
                                HUGE_VALF, NAN,   0x1p-25F, 0x1.8p-24F, 1 + 0x1p-11F, 1 + 0x1p-8F};
  for (int i = 0; i < 2000; ++i)
    numbers.push_back(std::ldexp(static_cast<float>(random.between(-9999, 9999)),
                                 static_cast<int>(random.between(-40, 6))));
  const Tensor x = Tensor::of(numbers);
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    TestGraph g;
    check(g, g.input(x).then(ops::kRoundTo, {{"to", dtype}}), x.cast(dtype), 0);
    EXPECT_EQ(ops(), "RoundTo");
  }
}

INSTANTIATE_TEST_SUITE_P(Each, TrainingKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
