#include <cmath>

#include "check/sample.h"
#include "ops/attention/attention.h"
#include "ops/attention/causal_attention.h"
#include "ops/attention/heads.h"
#include "ops/attention/rotary.h"
#include "ops/quantized/block_quantization.h"
#include "ops/training/training.h"
#ifdef ONWARD_TRAINING
#include "training/gradients/differentiate.h"
#endif

namespace onward::check {
namespace {

using enum DType;

/// Returns the bound for random weights that keep their input's scale.
double limit_for(int64_t terms) { return std::sqrt(3 / static_cast<double>(terms)); }

void resnet(Sample& s) {
  const auto convolve = [&](Expr x, int64_t filters, int64_t size, int64_t stride) {
    const int64_t channels = x->dim(1).value();
    return s.b.op("Conv",
                  {x, s.weights({filters, channels, size, size}, limit_for(channels * size * size)),
                   s.weights({filters}, 0.1)},
                  {{"strides", Ints(2, stride)}, {"pads", Ints(4, size / 2)}});
  };
  const int64_t side = s.size(224, 32);
  const int64_t width = s.size(64, 8);
  Expr x = convolve(s.input({s.size(8, 1), 3, side, side}), width, 7, 2)
               .then("Relu")
               .then("MaxPool",
                     {{"kernel_shape", Ints(2, 3)}, {"strides", Ints(2, 2)}, {"pads", Ints(4, 1)}});
  for (int64_t block = 0; block < s.size(8, 3); ++block) {
    const int64_t filters = width << block / 2;
    const int64_t stride = block > 0 && block % 2 == 0 ? 2 : 1;
    const Expr y = convolve(convolve(x, filters, 3, stride).then("Relu"), filters, 3, 1);
    x = (y + (stride == 1 ? x : convolve(x, filters, 1, stride))).then("Relu");
  }
  const int64_t features = x->dim(1).value();
  s.output({x.then("GlobalAveragePool")
                .then("Flatten")
                .with("MatMul", s.weights({features, s.size(1000, 10)}, limit_for(features)))});
}

/// `parameter` makes each weight from its initial value.
Expr encode(Sample& s, int64_t layers, int64_t width, FunctionRef<Expr(const Tensor&)> parameter) {
  const auto weights = [&](const Shape& shape, double low, double high) {
    return parameter(s.random(shape, low, high, s.dtype));
  };
  const auto dense = [&](Expr x, int64_t outputs) {
    const int64_t inputs = x->dim(-1).value();
    const Expr product =
        x.with("MatMul", weights({inputs, outputs}, -limit_for(inputs), limit_for(inputs)));
    return product + weights({outputs}, -0.1, 0.1);
  };
  const auto norm = [&](Expr x) {
    return s.b.op("LayerNormalization",
                  {x, weights({width}, 0.9, 1.1), weights({width}, -0.1, 0.1)});
  };
  const int64_t heads = s.size(12, 2);
  const int64_t vocabulary = s.size(30522, 50);
  const Expr table = weights({vocabulary, width}, -1, 1);
  Expr x = norm(table.with("Gather", s.integers({s.size(8, 2), s.size(128, 9)}, 0, vocabulary)));
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto projected = [&] { return ops::split_heads(dense(x, width), heads); };
    const Expr attended =
        s.b.op(ops::kScaledAttention, {projected(), projected(), projected()}, {{"scale", 0.125F}});
    x = norm(x + dense(ops::merge_heads(attended), width));
    x = norm(x + dense(dense(x, 4 * width).then("Gelu"), width));
  }
  return x;
}

void bert(Sample& s) {
  s.output({encode(s, s.size(12, 1), s.size(768, 32),
                   [&](const Tensor& value) { return s.b.constant(value); })});
}

#ifdef ONWARD_TRAINING
void minilm_training(Sample& s) {
  Values weights;
  const Expr y = encode(s, s.size(6, 1), s.size(384, 32), [&](const Tensor& value) {
    return s.b(weights.emplace_back(s.variable(value)));
  });
  const Expr miss = y - s.input(y->facts.static_shape().value());
  const Expr loss = (miss * miss).then("ReduceMean", {{"keepdims", 0}});
  s.output({loss});
  const Values gradients = training::differentiate(s.b.graph(), {loss}, {loss.like(1)}, weights,
                                                   training::gradient_rules());
  const Expr settings = s.feed(Tensor::of<float>({0, 0.9, 0.1, 0.999, 0.001, 1, 1e-3, 1, 1e-4}));
  for (size_t i = 0; i < weights.size(); ++i) {
    const Tensor zeros = s.random(weights[i]->facts.static_shape().value(), 0, 0, s.dtype);
    const Values old = {weights[i], s.variable(zeros), s.variable(zeros)};
    const Values updated = s.b.node(ops::kAdamUpdate,
                                    {old[0], gradients[i], old[1], old[2], settings,
                                     s.b.scalar(s.dtype, 1), s.b.scalar(kBool, 1)},
                                    {}, 3);
    for (size_t k = 0; k < old.size(); ++k) s.update(old[k], updated[k]);
  }
}
#endif

/// Decodes one token after 500, with the shapes of Llama 3.2 1B.
void llama_decoding(Sample& s) {
  const int64_t width = s.size(2048, 64);
  const int64_t depth = s.size(64, 16);
  const int64_t key_heads = width / depth / 4;
  const auto dense = [&](Expr x, int64_t n) {
    const int64_t k = x->dim(-1).value();
    const Expr codes = s.b.constant(s.random({n, k / 32, 16}, 0, 256, kUInt8));
    return s.b.op(ops::kMatMulNBits, {x, codes, s.weights({n, k / 32}, limit_for(k) / 5)},
                  {{"K", k}, {"N", n}, {"block_size", 32}});
  };
  const auto norm = [&](Expr x) { return x.with("RMSNormalization", s.weights({width}, 1)); };
  const Expr starts = s.feed(Tensor::of<int64_t>({s.size(500, 20)}));
  const Expr angles = s.input({1, 1, 1, depth / 2}, -3, 3);
  const auto rotated = [&](Expr x) {
    return ops::rotate(x, angles.then("Cos"), angles.then("Sin"), false);
  };
  const auto cached = [&](Expr rows) {
    const Expr cache = s.variable(s.random({1, key_heads, s.size(512, 64), depth}, -1, 1, s.dtype));
    const Expr longer = s.b.op("TensorScatter", {cache, rows.transpose({0, 2, 1, 3}), starts});
    s.update(cache, longer);
    return longer;
  };
  Expr x = s.input({1, 1, width});
  for (int64_t layer = 0; layer < s.size(16, 2); ++layer) {
    Expr unit = norm(x);
    const auto projected = [&](int64_t heads) {
      return ops::by_heads(dense(unit, heads * depth), heads);
    };
    const Expr attended =
        s.b.op(ops::kCausalAttention,
               {rotated(projected(width / depth)), cached(rotated(projected(key_heads))),
                cached(projected(key_heads)), starts},
               {{"scale", 0.125F}});
    x = x + dense(attended.reshape({1, 1, width}), width);
    unit = norm(x);
    const Expr gate = dense(unit, 4 * width).then("Swish");
    x = x + dense(gate * dense(unit, 4 * width), width);
  }
  s.output({dense(norm(x), s.size(128256, 50))});
}

}  // namespace

std::vector<Case> model_cases() {
  return {
      {"ResNet-18, 8 images", {kFloat32, kFloat16}, resnet},
      {"BERT-base, 8x128 tokens", {kFloat32, kFloat16}, bert},
#ifdef ONWARD_TRAINING
      {"MiniLM, an Adam step on 8x128 tokens", {kFloat32}, minilm_training},
#endif
      {"Llama 1B in 4 bits, one token", {kFloat32, kFloat16}, llama_decoding},
  };
}

}  // namespace onward::check
