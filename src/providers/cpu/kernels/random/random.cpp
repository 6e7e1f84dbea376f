// Random numbers.

#include "base/numbers/random.h"

#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/numbers/convert.h"
#include "ops/random/dropout.h"
#include "providers/cpu/compute/random/dropout.h"
#include "providers/cpu/kernels/table.h"
#include "runtime/run.h"

namespace onward::cpu {
namespace {

/// Fills two neighbouring elements from one index's bits.
using Draw = std::function<std::array<double, 2>(std::array<uint64_t, 2>)>;

Draw draw_of(const Node& node) {
  if (node.is("RandomNormalLike")) {
    return [mean = node.real("mean"), scale = node.real("scale")](std::array<uint64_t, 2> bits) {
      const double radius = scale * std::sqrt(-2 * std::log(1 - to_unit_interval(bits[0])));
      const double angle = 2 * std::numbers::pi * to_unit_interval(bits[1]);
      return std::array{mean + radius * std::cos(angle), mean + radius * std::sin(angle)};
    };
  }
  // With no more digits than the type holds, rounding cannot turn a number below 1 into 1.
  const DType dtype = node.output()->dtype();
  const int digits = dtype == DType::kFloat64   ? 53
                     : dtype == DType::kFloat32 ? 24
                     : dtype == DType::kFloat16 ? 11
                                                : 8;
  const double low = node.real("low");
  return [low, width = node.real("high") - low,
          mask = ~uint64_t{0} << (64 - digits)](std::array<uint64_t, 2> bits) {
    return std::array{low + width * to_unit_interval(bits[0] & mask),
                      low + width * to_unit_interval(bits[1] & mask)};
  };
}

void fill(const Draw& draw, RandomStream stream, DType dtype, int64_t count, const Call& call) {
  constexpr int64_t kChunk = 256;
  call.team().for_ranges(ceil_div(count, kChunk), 40 * kChunk, [&](int64_t chunk, int64_t end) {
    std::array<double, kChunk> numbers{};
    for (int64_t start = chunk * kChunk; start < end * kChunk; start += kChunk) {
      const int64_t length = std::min(kChunk, count - start);
      for (int64_t i = 0; i < length; i += 2)
        std::ranges::copy(draw(stream.bits(start + i)), &numbers[i]);
      convert(DType::kFloat64, numbers.data(), dtype, call.out() + start * size_of(dtype), length);
    }
  });
}

/// A node with a seed of its own draws the same sequence in every session, as in onnxruntime.
Kernel random_kernel(const Node& node) {
  std::function<RandomStream()> next = next_random_stream;
  if (node.has("seed")) {
    next = [seed = std::bit_cast<uint32_t>(node.real("seed")),
            step = std::make_shared<std::atomic<uint64_t>>(0)] {
      return RandomStream{seed, (*step)++};
    };
  }
  return {[next, draw = draw_of(node)](Setup& s) -> Launch {
    return [=, dtype = s.out_dtype(), count = s.out_size()](const Call& call) {
      const auto own = call.run().own_random_stream();
      fill(draw, own ? *own : next(), dtype, count, call);
    };
  }};
}

Launch random_key(Setup&) {
  return [](const Call& call) { std::ranges::copy(call.run().random_key(), call.out<uint32_t>()); };
}

Launch keyed_dropout(Setup& s, const Simd& simd) {
  s.allow_in_place(0);
  return [&simd, ratio = s.node.real("ratio"), count = s.size()](const Call& call) {
    const simd::Dropout dropout = dropout_of(ratio, call.in<uint32_t>(1));
    call.team().for_ranges(count, 0.5, [&](int64_t i, int64_t end) {
      simd.training.drop(dropout, {i, 0, 1}, call.in<float>(0) + i, call.out<float>() + i, 1,
                         end - i);
    });
  };
}

}  // namespace

void add_random(KernelTable& table) {
  table.add(ops::kRandomKey, any_type, random_key);
  table.add(ops::kKeyedDropout, float32_only, keyed_dropout);
  table.add_factory("RandomUniformLike", any_type, random_kernel);
  table.add_factory("RandomNormalLike", any_type, random_kernel);
}

}  // namespace onward::cpu
