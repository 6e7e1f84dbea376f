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

constexpr int64_t kDraws = 256;

/// Turns random words into as many numbers. Each two words come from one index.
using Draw = std::function<void(const uint64_t* bits, int64_t count, double* numbers)>;

/// Box and Muller's method makes two normal numbers of two uniform ones.
template <class T>
void make_normal(const Simd& simd, const uint64_t* bits, int64_t pairs, double mean, double scale,
                 double* numbers) {
  std::array<T, kDraws / 2> radii;
  std::array<T, kDraws / 2> cosines;
  std::array<T, kDraws / 2> sines;
  for (int64_t i = 0; i < pairs; ++i) {
    radii[i] = static_cast<T>(1 - to_unit_interval(bits[2 * i]));
    cosines[i] = sines[i] =
        static_cast<T>(2 * std::numbers::pi * to_unit_interval(bits[2 * i + 1]));
  }
  const auto apply = [&](simd::Function vector, double (*scalar)(double), T* x) {
    if constexpr (std::is_same_v<T, float>) {
      simd.unary({vector}, x, x, pairs);
    } else {
      std::transform(x, x + pairs, x, scalar);
    }
  };
  apply(simd::Function::kLog, log, radii.data());
  apply(simd::Function::kCos, cos, cosines.data());
  apply(simd::Function::kSin, sin, sines.data());
  for (int64_t i = 0; i < pairs; ++i) {
    const double radius = scale * std::sqrt(-2 * radii[i]);
    numbers[2 * i] = mean + radius * cosines[i];
    numbers[2 * i + 1] = mean + radius * sines[i];
  }
}

Draw draw_of(const Node& node, const Simd& simd) {
  const DType dtype = node.output()->dtype();
  if (node.is("RandomNormalLike")) {
    return [&simd, make = dtype == DType::kFloat64 ? make_normal<double> : make_normal<float>,
            mean = node.real("mean"),
            scale = node.real("scale")](const uint64_t* bits, int64_t count, double* numbers) {
      make(simd, bits, count / 2, mean, scale, numbers);
    };
  }
  // With no more digits than the type holds, rounding cannot turn a number below 1 into 1.
  const int digits = dtype == DType::kFloat64   ? 53
                     : dtype == DType::kFloat32 ? 24
                     : dtype == DType::kFloat16 ? 11
                                                : 8;
  const double low = node.real("low");
  return [low, width = node.real("high") - low, mask = ~uint64_t{0} << (64 - digits)](
             const uint64_t* bits, int64_t count, double* numbers) {
    for (int64_t i = 0; i < count; ++i) numbers[i] = low + width * to_unit_interval(bits[i] & mask);
  };
}

void fill(const Simd& simd, const Draw& draw, RandomStream stream, DType dtype, int64_t count,
          const Call& call) {
  call.team().for_ranges(ceil_div(count, kDraws), 15 * kDraws, [&](int64_t chunk, int64_t end) {
    std::array<uint64_t, kDraws> words;
    std::array<double, kDraws> numbers;
    for (int64_t start = chunk * kDraws; start < end * kDraws; start += kDraws) {
      const int64_t length = std::min(kDraws, count - start);
      simd.random_bits(stream.seed, stream.step, start, ceil_div(length, 2), words.data());
      draw(words.data(), round_up(length, 2), numbers.data());
      convert(DType::kFloat64, numbers.data(), dtype, call.out() + start * size_of(dtype), length);
    }
  });
}

/// A node with a seed of its own draws the same sequence in every session, as in onnxruntime.
Kernel random_kernel(const Node& node, const Simd& simd) {
  std::function<RandomStream()> next = next_random_stream;
  if (node.has("seed")) {
    next = [seed = std::bit_cast<uint32_t>(node.real("seed")),
            step = std::make_shared<std::atomic<uint64_t>>(0)] {
      return RandomStream{seed, (*step)++};
    };
  }
  return {[&simd, next, draw = draw_of(node, simd)](Setup& s) -> Launch {
    return [=, &simd, dtype = s.out_dtype(), count = s.out_size()](const Call& call) {
      const auto own = call.run().own_random_stream();
      fill(simd, draw, own ? *own : next(), dtype, count, call);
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
  for (const char* op : {"RandomUniformLike", "RandomNormalLike"})
    table.add_factory(op, any_type, [&simd = table.simd()](const Node& node) {
      return random_kernel(node, simd);
    });
}

}  // namespace onward::cpu
