// Resize, one axis at a time.

#include <algorithm>
#include <limits>

#include "providers/cpu/compute/elementwise/wide_loops.h"
#include "providers/cpu/kernels/image/images.h"

namespace onward::cpu {
namespace {

using ops::Interpolation;
using ResizePass = Resizing::Pass;

/// Calls `body(line, begin, end)` for stretches of the output positions of each outer line.
void for_stretches(const ResizePass& pass, Team& team,
                   FunctionRef<void(int64_t, int64_t, int64_t)> body) {
  const int64_t output = pass.output;
  const double cycles = static_cast<double>(pass.taps * (pass.inner + 3)) / 4;
  team.for_ranges(pass.outer * output, cycles, [&](int64_t at, int64_t end) {
    for (int64_t line = at / output; line * output < end; ++line) {
      body(line, std::max<int64_t>(at - line * output, 0), std::min(end - line * output, output));
    }
  });
}

template <class T, class Apply>
void run_passes(const Resizing& resizing, const std::array<T*, 2>& buffers, const T* x, T* y,
                const Apply& apply) {
  for (size_t i = 0; i < resizing.passes.size(); ++i) {
    T* target = i + 1 == resizing.passes.size() ? y : buffers[i % 2];
    apply(i, x, target);
    x = target;
  }
}

template <class T>
void fill_blanks(const Resizing& resizing, T* y, const T& value) {
  for (const ResizePass& blank : resizing.blanks) {
    for (int64_t line = 0; line < blank.outer; ++line) {
      for (const int64_t i : blank.sources) {
        std::fill_n(y + (line * blank.output + i) * blank.inner, blank.inner, value);
      }
    }
  }
}

template <class T>
void pick_line(const ResizePass& pass, int64_t begin, int64_t end, const T* from, T* to) {
  const int64_t inner = pass.inner;
  const int64_t* sources = pass.sources.data();
  if (inner == 1) {
    _Pragma("GCC unroll 4") for (int64_t i = begin; i < end; ++i) to[i] = from[sources[i]];
    return;
  }
  for (int64_t i = begin; i < end; ++i)
    std::copy_n(from + sources[i] * inner, inner, to + i * inner);
}

template <class T>
void pick(Team& team, const ResizePass& pass, const T* x, T* y) {
  for_stretches(pass, team, [&](int64_t line, int64_t begin, int64_t end) {
    pick_line(pass, begin, end, x + line * pass.input * pass.inner,
              y + line * pass.output * pass.inner);
  });
}

/// Returns the passes down and across an image, if there are just those two.
std::optional<std::array<const ResizePass*, 2>> image_passes(const Resizing& resizing) {
  if (resizing.passes.size() != 2) return std::nullopt;
  const ResizePass& first = resizing.passes[0];
  const ResizePass& second = resizing.passes[1];
  if (second.outer == first.outer * first.output && first.inner == second.input * second.inner)
    return {{&first, &second}};
  if (first.outer == second.outer * second.input && second.inner == first.output * first.inner)
    return {{&second, &first}};
  return std::nullopt;
}

/// Does both of those passes at once. A row that repeats the one before it is copied whole.
template <class T>
void pick_in_images(Team& team, const ResizePass& down, const ResizePass& across, const T* x,
                    T* y) {
  const int64_t width = across.output * across.inner;
  team.for_ranges(
      down.outer * down.output,
      static_cast<double>(20 + across.output) + static_cast<double>(width) / 8,
      [&](int64_t begin, int64_t end) {
        const T* before = nullptr;
        for (int64_t row = begin; row < end; ++row) {
          const T* from = x + (row / down.output * down.input + down.sources[row % down.output]) *
                                  across.input * across.inner;
          T* to = y + row * width;
          std::exchange(before, from) == from ? void(std::copy_n(to - width, width, to))
                                              : pick_line(across, 0, across.output, from, to);
        }
      });
}

/// `kTaps` is 0 where the number is not known at compile time.
template <class T, int64_t kTaps>
void blend(Team& team, const ResizePass& pass, const T* weights, const T* x, T* y) {
  for_stretches(pass, team, [&](int64_t line, int64_t begin, int64_t end) {
    const int64_t taps = kTaps > 0 ? kTaps : pass.taps;
    const int64_t inner = pass.inner;
    const T* from = x + line * pass.input * inner;
    const int64_t* at = pass.sources.data() + begin * taps;
    const T* w = weights + begin * taps;
    T* __restrict to = y + (line * pass.output + begin) * inner;
    if (inner == 1) {
      for (int64_t i = begin; i < end; ++i, at += taps, w += taps) {
        T sum = w[0] * from[at[0]];
        for (int64_t k = 1; k < taps; ++k) sum += w[k] * from[at[k]];
        *to++ = sum;
      }
      return;
    }
    if (inner == 3 && taps == 2) {  // These are an image's colours.
      for (int64_t i = begin; i < end; ++i, at += 2, w += 2, to += 3) {
        for (int64_t j = 0; j < 3; ++j)
          to[j] = w[0] * from[3 * at[0] + j] + w[1] * from[3 * at[1] + j];
      }
      return;
    }
    for (int64_t i = begin; i < end; ++i, at += taps, w += taps, to += inner) {
      for (int64_t k = 0; k < taps; k += 2) {  // There is always an even number.
        const T* a = from + at[k] * inner;
        const T* b = from + at[k + 1] * inner;
        const T wa = w[k];
        const T wb = w[k + 1];
        if (k == 0) {
          for (int64_t j = 0; j < inner; ++j) to[j] = wa * a[j] + wb * b[j];
        } else {
          for (int64_t j = 0; j < inner; ++j) to[j] = to[j] + wa * a[j] + wb * b[j];
        }
      }
    }
  });
}

template <class T>
Launch nearest(Setup& s, const std::shared_ptr<const Resizing>& resizing) {
  const Tensor blank = Tensor::scalar(s.node.real("extrapolation_value"))
                           .cast(resizing->blanks.empty() ? DType::kFloat32 : s.dtype());
  if (const auto passes = image_passes(*resizing); passes && resizing->blanks.empty()) {
    return [resizing, passes = *passes](const Call& call) {
      pick_in_images(call.team(), *passes[0], *passes[1], call.in<T>(0), call.out<T>());
    };
  }
  // Strings cannot live in raw scratch memory.
  constexpr bool kIsString = std::is_same_v<T, std::string>;
  const auto scratch = resizing->reserve(s, kIsString ? 0 : sizeof(T));
  return [=](const Call& call) {
    std::array<std::vector<T>, 2> strings;
    std::array<T*, 2> buffers = {call.scratch<T>(scratch[0]), call.scratch<T>(scratch[1])};
    for (size_t i = 0; kIsString && i + 1 < resizing->passes.size(); ++i) {
      std::vector<T>& own = strings[i % 2];
      own.resize(std::max<size_t>(own.size(), resizing->passes[i].output_size()));
      buffers[i % 2] = own.data();
    }
    run_passes(*resizing, buffers, call.in<T>(0), call.out<T>(),
               [&](size_t i, const T* x, T* y) { pick(call.team(), resizing->passes[i], x, y); });
    if (!resizing->blanks.empty()) fill_blanks(*resizing, call.out<T>(), *blank.data<T>());
  };
}

template <class T>
using Interpolator = std::function<void(const Call&, const T*, T*)>;

template <class T>
Interpolator<T> interpolator(Setup& s, const std::shared_ptr<const Resizing>& resizing) {
  std::vector<std::vector<T>> weights;
  weights.reserve(resizing->passes.size());
  for (const ResizePass& pass : resizing->passes) {
    weights.emplace_back(pass.weights.begin(), pass.weights.end());
  }
  return [resizing, weights = std::move(weights), scratch = resizing->reserve(s, sizeof(T)),
          blank = T{s.node.real("extrapolation_value")}](const Call& call, const T* from, T* to) {
    const std::array buffers = {call.scratch<T>(scratch[0]), call.scratch<T>(scratch[1])};
    run_passes(*resizing, buffers, from, to, [&](size_t i, const T* x, T* y) {
      const ResizePass& pass = resizing->passes[i];
      const auto apply = pass.taps == 2 ? blend<T, 2> : pass.taps == 4 ? blend<T, 4> : blend<T, 0>;
      apply(call.team(), pass, weights[i].data(), x, y);
    });
    fill_blanks(*resizing, to, blank);
  };
}

/// Interpolates in the floating-point type F, and then rounds and saturates, since a cubic
/// overshoots.
template <class T, class F = std::conditional_t<sizeof(T) == 1, float, double>>
Launch interpolate_integers(Setup& s, const Simd& simd,
                            const std::shared_ptr<const Resizing>& resizing) {
  const size_t input = s.reserve(s.size() * sizeof(F));
  const size_t output = s.reserve(s.out_size() * sizeof(F));
  return [=, &simd, interpolate = interpolator<F>(s, resizing), size = s.size(),
          out_size = s.out_size()](const Call& call) {
    auto* x = call.scratch<F>(input);
    auto* y = call.scratch<F>(output);
    call.team().for_ranges(size, 0.5, [&, from = call.in<T>(0)](int64_t begin, int64_t end) {
      run_wide<sizeof(T) == 1 ? 4 : 0>(simd,
                                       [=] { std::copy(from + begin, from + end, x + begin); });
    });
    interpolate(call, x, y);
    const auto nearest_integer = [](F value) {
      using Limits = std::numeric_limits<T>;
      const F rounded = std::rint(value);
      if (rounded >= static_cast<F>(Limits::max())) return Limits::max();
      return rounded > static_cast<F>(Limits::min()) ? static_cast<T>(rounded) : Limits::min();
    };
    call.team().for_ranges(out_size, 1, [&, to = call.out<T>()](int64_t begin, int64_t end) {
      run_wide<sizeof(T) == 1 ? 4 : 0>(
          simd, [=] { std::transform(y + begin, y + end, to + begin, nearest_integer); });
    });
  };
}

Launch resize(Setup& s, const Simd& simd) {
  const auto resizing = std::make_shared<const Resizing>(s);
  if (resizing->passes.empty()) {
    return [dtype = s.dtype(), size = s.size()](const Call& call) {
      copy_elements(dtype, call.in(0), call.out(), size);
    };
  }
  if (ops::interpolation_of(s.node) == Interpolation::kNearest) {
    return visit_storage(s.dtype(), [&]<class T>() { return nearest<T>(s, resizing); });
  }
  if (!is_float(s.dtype())) {
    return visit_integer(s.dtype(),
                         [&]<class T>() { return interpolate_integers<T>(s, simd, resizing); });
  }
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [interpolate = interpolator<T>(s, resizing)](const Call& call) {
      interpolate(call, call.in<T>(0), call.out<T>());
    };
  });
}

}  // namespace

void add_resize(KernelTable& table) {
  table.add(
      "Resize",
      [](const Node& node) { return native_numbers(node) || node.string("mode") == "nearest"; },
      resize);
}

}  // namespace onward::cpu
