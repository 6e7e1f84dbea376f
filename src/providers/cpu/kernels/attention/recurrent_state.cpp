// Recurrent layers for the tokens of several sequences. A span's tokens are taken one after
// another, so their results do not depend on where a prompt was cut.

#include "ops/attention/recurrent_state.h"

#include <cmath>

#include "ops/attention/paged_attention.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// A StatePool finds the spans of a launch, and the state of each.
class StatePool {
 public:
  explicit StatePool(Setup& s)
      : slots_input_(s.input_count() - 1),
        spans_(s.shape(slots_input_)[0]),
        size_(s.size(ops::kStateInput)),
        state_size_(product(s.shape(ops::kStateInput), 1)) {
    s.allow_in_place(ops::kStateInput, 1);
  }

  /// Calls `body(span, part, state)` for each of the `parts` equal parts of each span's state. The
  /// body turns that part from the state before the span into the state after it.
  void advance(const Call& call, int64_t parts, double cycles_per_part,
               FunctionRef<void(const ops::TokenSpan&, int64_t, float*)> body) const {
    auto* pool = call.out<float>(1);
    copy_elements(DType::kFloat32, call.in(ops::kStateInput), pool, size_);
    const int64_t length = state_size_ / parts;
    call.team().for_ranges(spans_ * parts, cycles_per_part, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        const auto [source, target] = call.in<ops::StateSlots>(slots_input_)[i / parts];
        float* state = pool + target * state_size_ + i % parts * length;
        source < 0 ? std::fill_n(state, length, 0.0F)
                   : std::copy_n(state + (source - target) * state_size_, length, state);
        body(call.in<ops::TokenSpan>(slots_input_ - 1)[i / parts], i % parts, state);
      }
    });
  }

  int64_t spans() const { return spans_; }

 private:
  size_t slots_input_;
  int64_t spans_;
  int64_t size_;
  int64_t state_size_;
};

Launch ragged_causal_conv(Setup& s) {
  const StatePool pool(s);
  const int64_t channels = s.shape()[1];
  const int64_t taps = s.shape(1)[2];
  const int64_t dilation = s.node.integer("dilation");
  const int64_t history = (taps - 1) * dilation;
  // A part is as many channels as share a cache line of each token.
  const int64_t width = channels % 16 == 0 ? 16 : 1;
  const double cycles =
      static_cast<double>(2 * width * taps * ceil_div(s.shape()[0], pool.spans()));
  return [=](const Call& call) {
    pool.advance(call, channels / width, cycles, [&](auto span, int64_t part, float* state) {
      for (int64_t c = part * width; c < (part + 1) * width; ++c, state += history) {
        const float* x = call.in<float>(0) + span.first * channels + c;
        const float* weights = call.in<float>(1) + c * taps;
        const auto at = [&](int64_t i) {
          return i < history ? state[i] : x[(i - history) * channels];
        };
        for (int64_t t = 0; t < span.count; ++t) {
          float sum = call.in<float>(2) != nullptr ? call.in<float>(2)[c] : 0;
          for (int64_t tap = 0; tap < taps; ++tap) sum += weights[tap] * at(t + tap * dilation);
          call.out<float>()[(span.first + t) * channels + c] = sum;
        }
        for (int64_t i = 0; i < history; ++i) state[i] = at(span.count + i);
      }
    });
  };
}

/// LinearHeads advances the state of one head of a linear recurrence.
class LinearHeads {
 public:
  LinearHeads(const Setup& s, const Simd& simd)
      : heads(s.shape(1)[2]),
        depth(s.shape(1)[3]),
        width(s.shape(2)[3]),
        simd_(&simd),
        group_(s.shape()[2] / heads),
        decays_(s.has(4) ? s.shape(4)[3] : 0),
        rates_(s.has(5) ? s.shape(5)[2] : 0) {}

  /// The tokens are counted through the whole batch.
  void advance(const Call& call, int64_t first, int64_t count, int64_t head, float* state) const {
    std::vector<float> decay(depth, 1);
    for (int64_t t = first; t < first + count; ++t) {
      const int64_t row = t * heads + head;
      if (decays_ > 0)
        simd_->unary({simd::Function::kExp}, call.in<float>(4) + row * decays_, decay.data(),
                     decays_);
      if (decays_ == 1) std::ranges::fill(decay, float{decay[0]});
      simd_->advance_linear_state(
          {.state = state,
           .depth = depth,
           .width = width,
           .decay = decay.data(),
           .key = call.in<float>(1) + row * depth,
           .value = call.in<float>(2) + row * width,
           .rate = rates_ > 0 ? call.in<float>(5) + t * rates_ + head % rates_ : nullptr,
           .queries = call.in<float>(0) + row * group_ * depth,
           .group = group_,
           .results = call.out<float>() + row * group_ * width});
    }
  }

  int64_t heads;
  int64_t depth;
  int64_t width;

 private:
  const Simd* simd_;
  int64_t group_;
  int64_t decays_;
  int64_t rates_;
};

Launch ragged_linear_recurrence(Setup& s, const Simd& simd) {
  const StatePool pool(s);
  const LinearHeads layer(s, simd);
  const auto cycles =
      static_cast<double>(layer.depth * layer.width * ceil_div(s.shape()[0], pool.spans()));
  return [=](const Call& call) {
    pool.advance(call, layer.heads, cycles, [&](auto span, int64_t head, float* state) {
      layer.advance(call, span.first, span.count, head, state);
    });
  };
}

Launch linear_recurrence(Setup& s, const Simd& simd) {
  if (s.size(ops::kStateInput) == 0) {
    return
        [count = s.out_size()](const Call& call) { std::fill_n(call.out<float>(), count, 0.0F); };
  }
  s.allow_in_place(ops::kStateInput, 1);
  const LinearHeads layer(s, simd);
  return [layer, batch = s.shape()[0], length = s.shape()[1],
          size = layer.depth * layer.width](const Call& call) {
    call.team().for_ranges(
        batch * layer.heads, static_cast<double>(size * (length + 1)) / 2,
        [&](int64_t i, int64_t end) {
          for (; i < end; ++i) {
            float* state = call.out<float>(1) + i * size;
            copy_elements(DType::kFloat32, call.in<float>(ops::kStateInput) + i * size, state,
                          size);
            layer.advance(call, i / layer.heads * length, length, i % layer.heads, state);
          }
        });
  };
}

}  // namespace

void add_recurrent_state(KernelTable& table) {
  table.add(ops::kLinearRecurrence, float32_only, linear_recurrence);
  table.add(ops::kRaggedCausalConv, float32_only, ragged_causal_conv);
  table.add(ops::kRaggedLinearRecurrence, float32_only, ragged_linear_recurrence);
}

}  // namespace onward::cpu
