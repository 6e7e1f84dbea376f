// Small graphs, whose sizes lie just past those of the kernels' tiles and groups.

#include <cmath>

#include "check/sample.h"
#include "ops/attention/attention.h"
#include "ops/attention/causal_attention.h"
#include "ops/attention/paged_attention.h"
#include "ops/attention/rotary.h"
#include "ops/convolution/backward.h"
#include "ops/convolution/conv_transpose.h"
#include "ops/linear/experts.h"
#include "ops/normalization/backward.h"
#include "ops/pooling/pooling.h"
#include "ops/quantized/block_quantization.h"
#include "ops/random/dropout.h"
#include "ops/random/token_choice.h"
#include "ops/training/training.h"

namespace onward::check {
namespace {

using enum DType;

void elementwise_chains(Sample& s) {
  const Expr x = s.input({3, 5, 70});
  const Expr y = (x + s.input({70})).then("Gelu") * s.input({3, 1, 1}).then("Sigmoid");
  s.output(
      {s.b.where(x.with("Less", x.like(0)), y, x.then("Exp").then("Sqrt")), x.cast(kBFloat16)});
  s.output({(s.input({3, 5, 72}) * s.input({72}) + s.input({3, 1, 1})).then("Relu")});
}

void integers(Sample& s) {
  const Expr a = s.integers({300}, -100, 100, s.dtype);
  const Expr divisor = s.integers({300}, 1, 9, s.dtype);
  s.output({a * a / divisor - a.with("Mod", divisor), a.reduce("ReduceSum", {0}),
            s.b.op("Range", {s.b.integer(3), s.b.integer(900000), s.b.integer(2)})});
}

void movement(Sample& s) {
  const Expr x = s.input({4, 9, 33});
  s.output({x.transpose({2, 0, 1}), s.b.concat({x, x.slice(1, 2, 7)}, 1),
            x.with("Tile", s.b.ints({2, 1, 2})),
            s.b.op("Pad", {x, s.b.ints({0, 2, -3, 1, 0, 5})}, {{"mode", "reflect"}})});
}

void indexing(Sample& s) {
  const Expr x = s.input({20, 37});
  const Expr rows = s.integers({50, 1}, -20, 20);
  const Expr columns = s.integers({20, 9}, 0, 37);
  const Attribute adds = {"reduction", "add"};
  s.output({x.with("Gather", rows), x.with("GatherND", rows),
            s.b.op("GatherElements", {x, columns}, {{"axis", 1}}),
            s.b.op("ScatterND", {x, rows, s.input({50, 37})}, {adds}),
            s.b.op("ScatterND", {x, s.feed(Tensor::of<int64_t>({7, 2}, {2, 1})), s.input({2, 37})}),
            s.b.op("ScatterElements", {x, columns, s.input({20, 9})}, {{"axis", 1}, adds})});
}

void reductions(Sample& s) {
  const Expr x = s.input({6, 70, 45});
  s.output({x.reduce("ReduceSum", {2}), x.reduce("ReduceMax", {1}),
            x.reduce("ReduceMean", {0, 1, 2}), x.then("ArgMax", {{"axis", 1}}),
            x.with("CumSum", s.b.integer(0))});
  const Expr rows = s.input({70, 24});
  const Values moments = s.b.node(ops::kChannelMoments, {x}, {}, 2);
  s.output(moments);
  s.output(s.b.node(ops::kChannelSums, {s.input({6, 70, 45}), x, moments[0]}, {}, 2));
  s.output({rows.reduce("ReduceSum", {0})});
  s.output(s.b.node(ops::kChannelMoments, {s.input({600, 24}, 3, 4)}, {}, 2));
}

void selection(Sample& s) {
  s.output(s.b.node("TopK", {s.integers({2, 1100, 2}, 0, 300, s.dtype), s.b.ints({40})},
                    {{"axis", 1}}, 2));
  for (const char* mode : {"linear", "cubic"}) {
    s.output({s.b.op("GridSample", {s.input({2, 3, 9, 7}), s.input({2, 5, 11, 2}, -1.3, 1.3)},
                     {{"mode", mode}, {"padding_mode", *mode == 'l' ? "zeros" : "reflection"}})});
  }
  s.output({s.b.op("NonMaxSuppression", {s.input({2, 300, 4}), s.input({2, 3, 300}), s.b.ints({9}),
                                         s.b.scalar(kFloat32, 0.2), s.b.scalar(kFloat32, 0.9)})});
}

void token_choice(Sample& s) {
  const std::vector<float> draws = {1, 1,   1,   0, 0, 0.7, 50,  1, 0,   0.6, 1,    0,  0.8,
                                    0, 0.9, 1.5, 0, 1, 0.1, 0.4, 1, 300, 0.9, 0.05, 0.8};
  const Expr edits =
      s.b.concat({s.integers({5, 1, 1}, 0, 700, kFloat32), s.input({5, 1, 3}, 1, 3)}, 2);
  s.output({s.b.op(ops::kChooseTokens,
                   {s.input({5, 700}, -4, 4), s.feed(Tensor::of(draws, {5, 5})), edits})});
}

void norms(Sample& s) {
  const Expr x = s.input({11, 70}, 2, 4);
  const Expr scale = s.input({70});
  s.output({x.then("Softmax"), s.input({2, 1100}, -9, 9).then("LogSoftmax"),
            x.with("RMSNormalization", scale),
            s.b.op("LayerNormalization", {x, scale, s.input({70})})});
  for (const int64_t width : {70, 72}) {
    s.output(s.b.node(ops::kNormGradient,
                      {s.input({35, width}), s.input({35, width}, 2, 4), s.input({width})},
                      {{"centres", 1}, {"epsilon", 1e-5F}}, 3));
  }
  for (const int64_t width : {72, 1032, 70}) {
    const Expr sum = s.input({9, width}) + s.input({9, width});
    s.output({sum, s.b.op("LayerNormalization", {sum, s.input({width}), s.input({width})})});
  }
}

void products(Sample& s) {
  const auto product = [&](Expr a, Expr b) { s.output({a.with("MatMul", b)}); };
  product(s.input({2, 35, 19}), s.input({19, 67}));
  product(s.input({3, 19, 70}).transpose({0, 2, 1}), s.input({3, 19, 9}));
  product(s.input({9, 24}), s.input({3, 16, 24}).transpose({0, 2, 1}));
  product(s.input({1, 70}), s.input({70, 33}));
  product(s.input({2, 1, 5, 7}), s.input({3, 7, 6}));
  if (!is_float(s.dtype)) return;
  const auto layer = [&] {
    return s.input({2, 9, 24}).with("MatMul", s.input({24, 16})) + s.input({16});
  };
  s.output({layer().then("Relu"), layer().then("Gelu", {{"approximate", "tanh"}})});
}

void convolutions(Sample& s) {
  const Expr x = s.input({2, 6, 13, 11});
  const auto convolve = [&](Expr image, const Shape& weights, Attributes attributes) {
    s.output(
        {s.b.op("Conv", {image, s.input(weights), s.input({weights[0]})}, std::move(attributes))});
  };
  convolve(x, {16, 3, 3, 2},
           {{"pads", Ints{1, 2, 1, 2}},
            {"strides", Ints{2, 1}},
            {"dilations", Ints{1, 2}},
            {"group", 2}});
  convolve(x, {9, 6, 3, 3}, {{"pads", Ints{0, 1, 1, 0}}});
  convolve(x, {10, 6, 1, 1}, {});
  convolve(x, {6, 1, 3, 3}, {{"group", 6}});
  convolve(s.input({1, 4, 30}), {8, 4, 5}, {{"strides", Ints{2}}});
  s.output({s.b.op("ConvTranspose", {x, s.input({6, 5, 3, 3})}, {{"strides", Ints{2, 2}}})});
  s.output({s.b.op(ops::kConvTransposeCol2Im, {s.input({2, 5, 4, 27}), s.b.ints({6, 3, 3, 3})})});
  const Attributes same = {{"pads", Ints{1, 1, 1, 1}}, {"group", 2}};
  const Expr y = s.b.op("Conv", {x, s.input({6, 3, 3, 3}), s.input({6})}, same);
  s.output({(y + x).then("Relu").then("MaxPool", {{"kernel_shape", Ints{2, 2}}}),
            s.b.op(ops::kConvWeightGradient, {s.input({2, 4, 13, 11}), x, s.b.ints({4, 3, 3, 3})},
                   same)});
}

/// This is how a residual network starts. On tensor cores its channels are last throughout.
void image_stem(Sample& s) {
  const Attributes halving = {{"strides", Ints{2, 2}}, {"pads", Ints{2, 1, 2, 1}}};
  const Attributes window = {
      {"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}};
  // Sums of these are exact, so that each device finds the same maxima.
  const Expr x = s.integers({2, 3, 13, 11}, -2, 3, s.dtype);
  const Expr y = s.b.op("Conv", {x, s.integers({16, 3, 5, 3}, -1, 2, s.dtype)}, halving);
  const Expr tops = y.then("MaxPool", window);
  const Expr dy = s.b.op(ops::kMaxPoolGradient, {s.input({2, 16, 4, 3}), y, tops}, window);
  s.output({tops, y.then("AveragePool", window),
            s.b.op(ops::kConvWeightGradient, {dy, x, s.b.ints({16, 3, 5, 3})}, halving)});
}

void pools(Sample& s) {
  const Expr x = s.input({2, 3, 13, 11});
  const Attributes window = {
      {"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}};
  const Expr tops = x.then("MaxPool", window);
  s.output(
      {tops, x.then("AveragePool", window),
       s.b.op(ops::kMaxPoolGradient, {s.input({2, 3, 7, 6}), x, tops}, window),
       s.b.op("Resize", {x, nullptr, nullptr, s.b.ints({2, 3, 20, 7})}, {{"mode", "linear"}})});
}

void attention(Sample& s) {
  const Ints by_heads = {0, 2, 1, 3};
  const Expr k = s.input({2, 75, 2, 20}).transpose(by_heads);
  const Expr v = s.input({2, 2, 75, 24});
  const Expr bias = s.input({2, 1, 1, 75});
  const Expr key = s.integers({2}, 0, 1 << 20, kUInt32);
  for (const int64_t queries : {2, 70}) {
    s.output({s.b.op(ops::kScaledAttention,
                     {s.input({2, queries, 2, 20}).transpose(by_heads), k, v, bias, nullptr, key},
                     {{"scale", 0.5F}, {"dropout", 0.25F}})
                  .transpose(by_heads)});
  }
}

/// In the second entry of the batch, all keys are masked.
void attention_gradient(Sample& s) {
  const auto heads = [&](int64_t length) {
    return s.input({2, length, 2, 16}).transpose({0, 2, 1, 3});
  };
  const Expr mask = s.feed(Tensor::of<float>({0, -HUGE_VALF}, {2, 1, 1, 1}).cast(s.dtype));
  Values inputs = {heads(67), heads(72),
                   heads(72), s.input({2, 1, 1, 72}) + mask,
                   nullptr,   s.integers({2}, 0, 1 << 20, kUInt32)};
  const Attributes attributes = {{"scale", 0.5F}, {"dropout", 0.25F}, {"zero_nan_rows", 1}};
  s.output({s.b.op(ops::kScaledAttention, inputs, attributes)});
  inputs.push_back(heads(67));
  s.output(s.b.node(ops::kAttentionGradient, inputs, attributes, 3));
}

void cached_attention(Sample& s) {
  const Expr starts = s.feed(Tensor::of<int64_t>({70, 3}));
  const Expr values = s.input({2, 2, 140, 16});
  for (const int64_t queries : {1, 66}) {
    const Expr keys =
        s.b.op("TensorScatter", {s.input({2, 2, 140, 16}), s.input({2, 2, queries, 16}), starts});
    const Expr q = ops::rotate(s.input({2, queries, 4, 16}), s.input({1, queries, 1, 6}),
                               s.input({1, queries, 1, 6}), queries == 1);
    for (Value* sinks : Values{s.input({4}), nullptr}) {
      s.output({s.b.op(ops::kCausalAttention, {q, keys, values, starts, nullptr, sinks},
                       {{"window", 69}})});
    }
  }
}

void paged_attention(Sample& s) {
  const Expr tables = s.feed(Tensor::of<int64_t>({4, 0, 2, 1, 3, 0}, {2, 3}));
  for (const int64_t prompt : {1, 66}) {
    // One sequence decodes its 73rd token, and the other reads a prompt from its 4th on.
    Ints slots = {2 * 32 + 8};
    for (int64_t i = 3; i < 3 + prompt; ++i) slots.push_back(Ints{1, 3, 0}[i / 32] * 32 + i % 32);
    const int64_t tokens = prompt + 1;
    const Expr angles = s.input({tokens, 1, 1, 6}, -3, 3);
    const Expr cos = angles.then("Cos");
    const Expr sin = angles.then("Sin");
    const auto heads = [&](int64_t count) {
      const Expr x = s.input({tokens, 1, count, 16});
      return (prompt == 1 ? ops::rotate(x, cos, sin, false) : x).squeeze({1});
    };
    const Values pools = s.b.node(ops::kWriteBlocks,
                                  {s.input({5, 2, 16, 32}), s.input({5, 2, 32, 16}), heads(2),
                                   s.input({tokens, 2, 16}), s.feed(Tensor::of(slots))},
                                  {}, 2);
    const Expr spans = s.feed(Tensor::of<int64_t>({0, 1, 72, 1, prompt, 3}, {2, 3}));
    Value* sinks = prompt == 1 ? static_cast<Value*>(s.input({4})) : nullptr;
    s.output({s.b.op(ops::kPagedAttention, {heads(4), pools[0], pools[1], spans, tables, sinks},
                     {{"window", 50}})});
  }
}

void block_quantization(Sample& s) {
  const Expr codes = s.b.constant(s.random({21, 5, 16}, 0, 256, kUInt8));
  const Expr scales = s.weights({21, 5}, 0.1);
  const Expr zeros = s.b.constant(s.random({21, 3}, 0, 256, kUInt8));
  for (const auto& [rows, k] : {std::pair{2, 150}, {11, 150}, {1, 160}, {7, 160}, {17, 160}}) {
    s.output({s.b.op(ops::kMatMulNBits,
                     {s.input({rows, k}), codes, scales, zeros, nullptr, s.weights({21}, 1)},
                     {{"K", k}, {"N", 21}, {"block_size", 32}})});
  }
  const Expr x = s.input({3, 160});
  const auto product = [&] {
    return s.b.op(ops::kMatMulNBits,
                  {x, s.b.constant(s.random({21, 5, 16}, 0, 256, kUInt8)), s.weights({21, 5}, 0.1)},
                  {{"K", 160}, {"N", 21}, {"block_size", 32}});
  };
  const Expr gate = product();
  s.output({gate * gate.then("Sigmoid") * product()});
}

void experts(Sample& s) {
  const Expr first = s.weights({4, 64, 32}, 0.3);
  const Expr second = s.weights({4, 32, 32}, 0.3);
  for (const int64_t tokens : {2, 70}) {
    s.output(
        {s.b.op(ops::kMoE, {s.input({tokens, 32}), s.input({tokens, 4}), first, nullptr, second},
                {{"k", 2}, {"activation_type", "swiglu"}, {"swiglu_fusion", 2}})});
  }
}

void quantization(Sample& s) {
  const Values coded = s.b.node("DynamicQuantizeLinear", {s.input({9, 40})}, {}, 3);
  const Expr scales = s.input({40}, 0.01, 0.02);
  const Expr zeros = s.integers({40}, -9, 9, kInt8);
  s.output({s.b.op("MatMulInteger", {coded[0], s.integers({40, 7}, -128, 128, kInt8), coded[2]}),
            s.b.op("MatMulInteger", {coded[0], s.b.constant(s.random({40, 12}, 0, 256, kUInt8)),
                                     coded[2], s.integers({12}, 0, 256, kUInt8)}),
            coded[1],
            s.b.op("DequantizeLinear",
                   {s.b.op("QuantizeLinear", {s.input({9, 40}), scales, zeros}), scales, zeros}),
            s.b.op("ConvInteger", {s.integers({1, 3, 8, 8}, 0, 256, kUInt8),
                                   s.integers({9, 3, 3, 3}, 0, 256, kUInt8), coded[2]})});
}

void training(Sample& s) {
  const Expr applies = s.b.op(ops::kRequire, {s.integers({}, 1, 2, kBool), s.b.integer(0)},
                              {{"message", "{} is not met"}});
  const Expr gradient =
      s.b.op(ops::kKeyedDropout, {s.input({300}), s.b.op(ops::kRandomKey, {})}, {{"ratio", 0.3F}});
  s.output(s.b.node(ops::kAdamUpdate,
                    {s.input({300}), gradient, s.input({300}), s.input({300}, 0, 1),
                     s.input({ops::kAdamSettings}, 0.1, 1), s.input({}), applies},
                    {}, 3));
  Values squares;
  for (const int64_t size : {7, 300, 17000})
    squares.push_back(s.input({size}).then("ReduceSumSquare"));
  s.output({s.b.concat(squares)});
}

}  // namespace

std::vector<Case> operator_cases() {
  const std::vector floats = {kFloat32, kFloat16, kBFloat16};
  return {{"elementwise chains", floats, elementwise_chains},
          {"integer arithmetic", {kInt8, kInt64}, integers},
          {"movement", {kFloat32, kFloat16}, movement},
          {"indexing", {kFloat32}, indexing},
          {"reductions", {kFloat32, kFloat16}, reductions},
          {"TopK, GridSample and suppression", {kFloat32}, selection},
          {"choosing tokens", {kFloat32}, token_choice},
          {"norms and softmax", {kFloat32, kFloat16}, norms},
          {"products", floats, products},
          {"integer products", {kInt32}, products},
          {"convolutions", floats, convolutions},
          {"a convolution of 3 channels, with pools", {kFloat16}, image_stem},
          {"pooling and resizing", {kFloat32}, pools},
          {"attention", {kFloat32, kFloat16}, attention},
          {"attention's gradient", {kFloat16, kBFloat16}, attention_gradient},
          {"attention over a cache", {kFloat32, kBFloat16}, cached_attention},
          {"attention over a paged cache", {kFloat32, kFloat16}, paged_attention},
          {"4-bit weights", floats, block_quantization},
          {"experts", {kFloat32}, experts},
          {"8-bit codes", {kFloat32}, quantization},
          {"dropout and Adam", {kFloat32}, training}};
}

}  // namespace onward::check
