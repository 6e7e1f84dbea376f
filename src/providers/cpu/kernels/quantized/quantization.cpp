// Between real numbers and their codes.

#include <algorithm>
#include <array>
#include <mutex>

#include "base/numbers/convert.h"
#include "passes/queries.h"
#include "providers/cpu/compute/elementwise/wide_loops.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

using enum DType;

/// Neighbouring elements, whose scales and zero points are `step` apart: 1, or 0 if they share one.
struct Stretch {
  int64_t first;
  int64_t count;
  int64_t parameter;
  int64_t step;
};

/// A Granularity says which scale and zero point each element has: one per tensor, per axis or per
/// block.
class Granularity {
 public:
  explicit Granularity(const Setup& s) : size_(s.size()), length_(size_), block_(size_) {
    if (s.size(1) == 1) return;
    const Shape shape = s.shape();
    const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
    is_blocked_ = s.node.integer("block_size") > 0;
    length_ = shape[axis];
    inner_ = product(shape, axis + 1);
    block_ = std::clamp<int64_t>(s.node.integer("block_size"), 1, length_);
  }

  void for_each(Team& team, double cycles_per_element,
                FunctionRef<void(const Stretch&)> body) const {
    team.for_ranges(size_, cycles_per_element, [&](int64_t first, int64_t end) {
      while (first < end) {
        Stretch stretch = stretch_from(first);
        stretch.count = std::min(stretch.count, end - first);
        body(stretch);
        first += stretch.count;
      }
    });
  }

 private:
  Stretch stretch_from(int64_t first) const {
    const int64_t inner = first % inner_;
    const int64_t position = first / inner_ % length_;
    const int64_t outer = is_blocked_ ? first / inner_ / length_ : 0;
    const int64_t block = outer * ceil_div(length_, block_) + position / block_;
    if (inner_ > 1) {
      return is_blocked_ ? Stretch{first, inner_ - inner, block * inner_ + inner, 1}
                         : Stretch{first, inner_ - inner, block, 0};
    }
    if (block_ == 1) return {first, length_ - position, block, 1};
    return {first, std::min(block_ - position % block_, length_ - position), block, 0};
  }

  int64_t size_;
  int64_t length_;
  int64_t block_;
  int64_t inner_ = 1;
  bool is_blocked_ = false;
};

/// The scales (input 1) or the zero points (input 2), as the float type T.
template <class T>
class Parameters {
 public:
  Parameters(Setup& s, size_t input)
      : input_(input), count_(s.size(1)), dtype_(s.has(input) ? s.dtype(input) : kUndefined) {
    if (dtype_ != dtype_of<T>()) scratch_ = s.reserve(count_ * sizeof(T));
  }

  const T* of(const Call& call) const {
    if (dtype_ == dtype_of<T>()) return call.in<T>(input_);
    T* numbers = call.scratch<T>(scratch_);
    if (dtype_ == kUndefined) {
      std::fill_n(numbers, count_, T{0});
    } else {
      convert(dtype_, call.in(input_), dtype_of<T>(), numbers, count_);
    }
    return numbers;
  }

 private:
  size_t input_;
  int64_t count_;
  DType dtype_;
  size_t scratch_ = 0;
};

/// Returns a launch that calls `body(call, stretch, its first scale, its first zero point)` for
/// each.
template <class T, class Body>
Launch over_stretches(Setup& s, double cycles_per_element, Body body) {
  return [=, granularity = Granularity(s), scales = Parameters<T>(s, 1),
          zeros = Parameters<T>(s, 2)](const Call& call) {
    const T* scale = scales.of(call);
    const T* zero = zeros.of(call);
    granularity.for_each(call.team(), cycles_per_element, [&](const Stretch& stretch) {
      body(call, stretch, scale + stretch.parameter, zero + stretch.parameter);
    });
  };
}

// Integer codes of a byte or less, to and from float32, have vector kernels.

bool is_small_integer(DType dtype) { return is_integer(dtype) && info(dtype).bits <= 8; }

double vector_cycles(const Simd& simd) { return 4 / static_cast<double>(simd.lanes); }

bool quantizes_float32(const Node& node) {
  return float32_only(node) && node.input(1)->dtype() == kFloat32 &&
         is_integer(node.output()->dtype()) && info(node.output()->dtype()).bits <= 16 &&
         (!node.flag("precision") || node.dtype("precision") == kFloat32);
}

/// Codes of 32 bits seldom have a zero point other than 0, and float32 could not subtract one
/// exactly.
bool dequantizes_to_float32(const Node& node) {
  const DType codes = node.input(0)->dtype();
  const bool is_centred = node.input(2) == nullptr || is_filled_with(*node.input(2), 0);
  return node.output()->dtype() == kFloat32 && is_integer(codes) &&
         (info(codes).bits <= 8 || (node.input(1)->dtype() == kFloat32 &&
                                    (info(codes).bits == 16 || (codes == kInt32 && is_centred))));
}

Launch vector_quantize(Setup& s, const Simd& simd) {
  const int bits = info(s.out_dtype()).bits;
  const bool is_signed = is_signed_integer(s.out_dtype());
  return over_stretches<float>(
      s, vector_cycles(simd),
      [=, &simd](const Call& call, const Stretch& at, const float* scale, const float* zero) {
        simd.quantize({scale, zero, at.step, bits, is_signed}, call.in<float>(0) + at.first,
                      call.out<uint8_t>() + at.first, at.count);
      });
}

Launch vector_dequantize(Setup& s, const Simd& simd) {
  const int bits = info(s.dtype()).bits;
  const bool is_signed = is_signed_integer(s.dtype());
  return over_stretches<float>(
      s, vector_cycles(simd),
      [=, &simd](const Call& call, const Stretch& at, const float* scale, const float* zero) {
        simd.dequantize({scale, zero, at.step, bits, is_signed}, call.in<uint8_t>(0) + at.first,
                        call.out<float>() + at.first, at.count);
      });
}

// Wider integer codes have plain loops.

/// Calls `body(i, scale, zero point)` along a stretch.
template <class Body>
void for_each_coding(const Simd& simd, const Stretch& at, const float* scale, const float* zero,
                     Body body) {
  run_wide(simd, [=] {
    if (at.step != 0) {
      for (int64_t i = 0; i < at.count; ++i) body(at.first + i, scale[i], zero[i]);
    } else {
      const std::pair shared(*scale, *zero);
      for (int64_t i = 0; i < at.count; ++i) body(at.first + i, shared.first, shared.second);
    }
  });
}

template <class Code>
Launch quantize_to_words(Setup& s, const Simd& simd) {
  return over_stretches<float>(s, 1, [&simd](const Call& call, auto... stretch) {
    for_each_coding(
        simd, stretch...,
        [x = call.in<float>(0), y = call.out<Code>()](int64_t i, float scale, float zero) {
          using Limits = std::numeric_limits<Code>;
          // In this order a NaN becomes the lowest code. A sum with the large number rounds to
          // even.
          const float steps =
              std::min(std::max(Limits::min() - zero, x[i] / scale), Limits::max() - zero);
          y[i] = static_cast<Code>(static_cast<int32_t>(steps + 0x1.8p23F - 0x1.8p23F + zero));
        });
  });
}

template <class Code>
Launch dequantize_words(Setup& s, const Simd& simd) {
  return over_stretches<float>(s, 0.5, [&simd](const Call& call, auto... stretch) {
    for_each_coding(
        simd, stretch...,
        [x = call.in<Code>(0), y = call.out<float>()](int64_t i, float scale, float zero) {
          y[i] = (static_cast<float>(x[i]) - zero) * scale;
        });
  });
}

// The others go through float64, which holds all their values.

/// Replaces each element x of input 0 by `map(x, scale, zero point)`.
template <class Map>
Launch map_codes(Setup& s, ConvertOptions options, Map map) {
  const DType from = s.dtype();
  const DType to = s.out_dtype();
  return over_stretches<double>(
      s, 20, [=](const Call& call, const Stretch& at, const double* scale, const double* zero) {
        std::array<double, 2048> chunk;
        for (int64_t done = 0; done < at.count; done += std::ssize(chunk)) {
          const int64_t count = std::min<int64_t>(std::ssize(chunk), at.count - done);
          const int64_t first = at.first + done;
          convert(from, call.in(0) + first * size_of(from), kFloat64, chunk.data(), count);
          for (int64_t i = 0; i < count; ++i) {
            chunk[i] = map(chunk[i], scale[(done + i) * at.step], zero[(done + i) * at.step]);
          }
          convert(kFloat64, chunk.data(), to, call.out() + first * size_of(to), count, options);
        }
      });
}

double rounded_to(DType dtype, double x) {
  if (dtype == kFloat64) return x;
  if (dtype == kFloat32) return static_cast<float>(x);
  return decode_small_float(dtype, encode_small_float(dtype, x, false));
}

/// Unless the node names its precision it divides in float32 or more, as onnxruntime does.
DType precision_of(const Setup& s) {
  if (s.node.flag("precision")) return s.node.dtype("precision");
  return is_native_number(s.dtype(1)) && s.dtype(1) != kFloat32 ? kFloat64 : kFloat32;
}

Launch plain_quantize(Setup& s) {
  const auto divide = [precision = precision_of(s)](double x, double scale) {
    return rounded_to(precision, rounded_to(precision, x) / rounded_to(precision, scale));
  };
  const DType dtype = s.out_dtype();
  if (is_float(dtype)) {
    return map_codes(s, {s.node.flag("saturate")}, [=](double x, double scale, double zero) {
      return zero != 0 ? divide(x, scale) + zero : divide(x, scale);  // Keeps a negative zero.
    });
  }
  const double codes = std::ldexp(1, info(dtype).bits);
  const double low = is_signed_integer(dtype) ? -codes / 2 : 0;
  return map_codes(s, {}, [=](double x, double scale, double zero) {
    const double code = std::nearbyint(divide(x, scale)) + zero;
    return code > low ? std::min(code, low + codes - 1) : low;
  });
}

Launch plain_dequantize(Setup& s) {
  const DType precision = s.out_dtype() == kFloat64 ? kFloat64 : kFloat32;
  return map_codes(s, {}, [=](double code, double scale, double zero) {
    return rounded_to(precision, rounded_to(precision, code - zero) * scale);
  });
}

/// A node with a 16-bit scale is better widened, which leads to the vector kernels.
bool has_no_half_scale(const Node& node) {
  const DType dtype = node.input(1)->dtype();
  return dtype != kFloat16 && dtype != kBFloat16;
}

/// Returns the smallest interval that holds zero and all of `x`.
simd::Interval interval_of(const Simd& simd, Team& team, const float* x, int64_t count) {
  simd::Interval whole = {0, 0};
  std::mutex mutex;
  team.for_ranges(count, vector_cycles(simd) / 2, [&](int64_t first, int64_t end) {
    const simd::Interval part = simd.interval(x + first, end - first);
    const std::scoped_lock lock(mutex);
    whole = {std::min(whole.low, part.low), std::max(whole.high, part.high)};
  });
  return whole;
}

Launch dynamic_quantize(Setup& s, const Simd& simd) {
  return [&simd, count = s.size(), outputs = s.output_count()](const Call& call) {
    const auto* x = call.in<float>(0);
    const auto [low, high] = interval_of(simd, call.team(), x, count);
    const float scale = high == low ? 1 : (high - low) / 255;
    const float ideal_zero = -low / scale;
    const float zero = ideal_zero > 0 ? std::nearbyint(std::min(ideal_zero, 255.0F)) : 0;
    call.team().for_ranges(count, vector_cycles(simd), [&](int64_t first, int64_t end) {
      simd.quantize({&scale, &zero, 0, 8, false}, x + first, call.out<uint8_t>() + first,
                    end - first);
    });
    if (outputs > 1) *call.out<float>(1) = scale;
    if (outputs > 2) *call.out<uint8_t>(2) = static_cast<uint8_t>(zero);
  };
}

}  // namespace

void add_quantization(KernelTable& table) {
  table.add("QuantizeLinear", quantizes_float32, [](Setup& s, const Simd& simd) {
    if (is_small_integer(s.out_dtype())) return vector_quantize(s, simd);
    return visit_types<int16_t, uint16_t>(s.out_dtype(),
                                          [&]<class T>() { return quantize_to_words<T>(s, simd); });
  });
  table.add("QuantizeLinear", has_no_half_scale, plain_quantize);
  table.add("DequantizeLinear", dequantizes_to_float32, [](Setup& s, const Simd& simd) {
    if (is_small_integer(s.dtype())) return vector_dequantize(s, simd);
    return visit_types<int16_t, uint16_t, int32_t>(
        s.dtype(), [&]<class T>() { return dequantize_words<T>(s, simd); });
  });
  table.add("DequantizeLinear", has_no_half_scale, plain_dequantize);
  table.add("DynamicQuantizeLinear", any_type, dynamic_quantize);
}

}  // namespace onward::cpu
