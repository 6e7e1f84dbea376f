// The step-by-step part of RNN, GRU and LSTM.

#include "ops/recurrent/recurrent.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/compute/elementwise/wide_loops.h"
#include "providers/cpu/kernels/recurrent/recurrent_weights.h"

namespace onward::cpu {
namespace {

using ops::GateFunction;

template <class T>
T evaluate(const GateFunction& f, T x) {
  using enum GateFunction::Kind;
  switch (f.kind) {
    case kSigmoid:
      return 1 / (1 + std::exp(-x));
    case kTanh:
      return std::tanh(x);
    case kRelu:
      return x < 0 ? 0 : x;
    case kAffine:
      return f.alpha * x + f.beta;
    case kLeakyRelu:
      return x < 0 ? f.alpha * x : x;
    case kThresholdedRelu:
      return x <= f.alpha ? 0 : x;
    case kScaledTanh:
      return f.alpha * std::tanh(f.beta * x);
    case kHardSigmoid:
      return std::clamp<T>(f.alpha * x + f.beta, 0, 1);
    case kElu:
      return x < 0 ? f.alpha * std::expm1(x) : x;
    case kSoftsign:
      return x / (1 + std::abs(x));
    case kSoftplus:
      break;
  }
  return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

std::optional<simd::Activation> as_vector_function(const GateFunction& f) {
  using enum simd::Function;
  using simd::Activation;
  if (f.kind == GateFunction::kSigmoid) return Activation{kSigmoid};
  if (f.kind == GateFunction::kTanh) return Activation{kTanh};
  if (f.kind == GateFunction::kRelu) return Activation{kClamp, 0, HUGE_VALF};
  if (f.kind == GateFunction::kLeakyRelu) return Activation{kLeakyRelu, f.alpha};
  if (f.kind == GateFunction::kHardSigmoid) return Activation{kHardSigmoid, f.alpha, f.beta};
  return std::nullopt;
}

/// A Layer holds what is fixed once the shapes are known.
template <class T>
struct Layer {
  Layer(const Setup& s, const Simd& simd)
      : weights(simd, s.node, s.shape(ops::kRecurrentWeights)),
        cell(static_cast<ops::Cell>(s.node.integer("gates"))),
        functions(ops::gate_functions(s.node, cell)),
        steps(s.shape()[0]),
        batch(s.shape()[1]),
        clip(s.node.has("clip") ? s.node.real("clip") : 0),
        is_reversed(s.node.string("direction") == "reverse"),
        couples_gates(s.node.flag("input_forget")),
        resets_late(s.node.flag("linear_before_reset")) {}

  RecurrentWeights<T> weights;
  /// This is given if the weights are codes instead.
  std::optional<BlockLayout> codes = {};
  ops::Cell cell;
  std::vector<std::vector<GateFunction>> functions;
  int64_t steps;
  int64_t batch;
  T clip;  ///< A value of 0 means that nothing is clipped.
  bool is_reversed;
  bool couples_gates;
  bool resets_late;
};

/// A Sweep runs one direction of some of the batch's sequences. The states live in the outputs Y_h
/// and Y_c.
template <class T>
class Sweep {
 public:
  /// `scratch` has room for the gates and one more state of each sequence, in each direction.
  Sweep(const Layer<T>& layer, const Call& call, Team& team, const T* weights, T* scratch,
        int64_t direction, int64_t first, int64_t count)
      : layer_(layer),
        call_(call),
        team_(team),
        r_(weights),
        direction_(direction),
        first_(first),
        count_(count),
        n_(layer.weights.hidden),
        width_(layer.weights.rows),
        state_((direction * layer.batch + first) * n_),
        h_(call.out<T>(1) + state_),
        c_(call.out<T>(2) + state_),
        gates_(scratch + state_ * (layer.cell + 1)),
        spare_(gates_ + count * width_) {
    if (!layer.codes) return;
    coded_.emplace(*layer.codes, count, true, simd::Activation(), team.size());
    coded_scratch_.resize(coded_->scratch_bytes());
  }

  void run() {
    start(ops::kInitialHidden, h_);
    start(ops::kInitialCell, c_);
    const int64_t directions = layer_.weights.directions;
    for (step_ = 0; step_ < layer_.steps; ++step_) {
      for (int64_t i = 0; i < count_; ++i) {
        const int64_t row = (time(i) * layer_.batch + first_ + i) * directions + direction_;
        std::copy_n(call_.in<T>(0) + row * width_, width_, gates_ + i * width_);
      }
      advance();
      for (int64_t i = 0; i < count_; ++i) {
        const int64_t row = (time(i) * directions + direction_) * layer_.batch + first_ + i;
        T* y = call_.out<T>() + row * n_;
        is_active(i) ? std::copy_n(h_ + i * n_, n_, y) : std::fill_n(y, n_, T{0});
      }
    }
  }

 private:
  int64_t length(int64_t i) const {
    const auto* lengths = call_.in<int32_t>(ops::kSequenceLengths);
    return lengths != nullptr ? lengths[first_ + i] : layer_.steps;
  }
  bool is_active(int64_t i) const { return step_ < length(i); }
  int64_t time(int64_t i) const {
    return is_active(i) && (layer_.is_reversed || direction_ == 1) ? length(i) - 1 - step_ : step_;
  }

  /// As in onnxruntime, a sequence whose given length is 0 ends with states of zero.
  void start(size_t input, T* state) const {
    const T* given = call_.in<T>(input);
    for (int64_t i = 0; i < count_; ++i, state += n_) {
      const bool is_zero = given == nullptr || (length(i) == 0 && layer_.steps > 0);
      is_zero ? std::fill_n(state, n_, T{0}) : std::copy_n(given + state_ + i * n_, n_, state);
    }
  }

  void apply(size_t function, const T* x, T* y, int64_t count) const {
    const GateFunction& f = layer_.functions[direction_][function];
    if constexpr (std::is_same_v<T, float>) {
      if (const auto fast = as_vector_function(f)) {
        return layer_.weights.simd->unary(*fast, x, y, count);
      }
    }
    std::transform(x, x + count, y, [&](T value) { return evaluate(f, value); });
  }

  void activate(size_t function, T* gate, int64_t count) const {
    if (const T clip = layer_.clip; clip > 0) {
      for (int64_t j = 0; j < count; ++j) gate[j] = std::clamp(gate[j], -clip, clip);
    }
    apply(function, gate, gate, count);
  }

  void multiply(const T* x, int64_t matrix, T* y, int64_t columns, int64_t stride) const {
    layer_.weights.multiply(team_, x, r_ + matrix, y, count_, columns, stride, step_ % 2 != 0);
  }

  void add_hidden_product() {
    if constexpr (std::is_same_v<T, float>) {
      if (coded_)
        return coded_->run(team_,
                           {h_, r_ + direction_ * layer_.codes->words(), gates_, nullptr, gates_},
                           coded_scratch_.data());
    }
    multiply(h_, layer_.weights.main(direction_), gates_, layer_.weights.main_rows, width_);
  }

  void advance() {
    add_hidden_product();
    if (layer_.cell == ops::kGru) add_candidates();
    for (int64_t i = 0; i < count_; ++i) {
      if (!is_active(i)) continue;
      T* gates = gates_ + i * width_;
      T* h = h_ + i * n_;
      if (layer_.cell == ops::kLstm) {
        finish_lstm(gates, c_ + i * n_, h);
      } else if (layer_.cell == ops::kGru) {
        T* candidate = gates + 2 * n_;
        activate(1, candidate, n_);
        each_unit([=](int64_t j) { h[j] = (1 - gates[j]) * candidate[j] + gates[j] * h[j]; });
      } else {
        activate(0, gates, n_);
        std::copy_n(gates, n_, h);
      }
    }
  }

  /// GRU's gates are: update, reset, candidate.
  void add_candidates() const {
    const T* bias = call_.in<T>(ops::kCandidateBias);
    for (int64_t i = 0; i < count_; ++i) {
      activate(0, gates_ + i * width_, 2 * n_);
      T* spare = spare_ + i * n_;
      std::fill_n(spare, n_, T{0});
      if (!layer_.resets_late) add_product(gates_ + i * width_ + n_, h_ + i * n_, spare);
      if (layer_.resets_late && bias != nullptr) std::copy_n(bias + direction_ * n_, n_, spare);
    }
    const int64_t matrix = layer_.weights.candidate(direction_);
    if (!layer_.resets_late) return multiply(spare_, matrix, gates_ + 2 * n_, n_, width_);
    multiply(h_, matrix, spare_, n_, n_);
    for (int64_t i = 0; i < count_; ++i) {
      T* reset = gates_ + i * width_ + n_;
      add_product(reset, spare_ + i * n_, reset + n_);
    }
  }

  void finish_lstm(T* gates, T* c, T* h) const {
    T* input = gates;
    T* output = gates + n_;
    T* forget = gates + 2 * n_;
    T* candidate = gates + 3 * n_;
    const T* peepholes = call_.in<T>(ops::kPeepholes);
    if (peepholes != nullptr) {
      peepholes += direction_ * 3 * n_;
      add_product(peepholes, c, input);
      add_product(peepholes + 2 * n_, c, forget);
      activate(0, input, n_);
      activate(0, forget, n_);
    } else {
      activate(0, gates, 3 * n_);
    }
    activate(1, candidate, n_);
    if (layer_.couples_gates) std::transform(input, input + n_, forget, [](T x) { return 1 - x; });
    each_unit([=](int64_t j) { c[j] = forget[j] * c[j] + input[j] * candidate[j]; });
    if (peepholes != nullptr) {  // The output gate looks at the new state.
      add_product(peepholes + n_, c, output);
      activate(0, output, n_);
    }
    apply(2, c, h, n_);
    each_unit([=](int64_t j) { h[j] *= output[j]; });
  }

  void add_product(const T* a, const T* b, T* y) const {
    each_unit([=](int64_t j) { y[j] += a[j] * b[j]; });
  }

  template <class Body>
  void each_unit(Body body) const {
    run_wide<std::is_same_v<T, float> ? 4 : 0>(*layer_.weights.simd, [body, n = n_] {
      for (int64_t j = 0; j < n; ++j) body(j);
    });
  }

  const Layer<T>& layer_;
  const Call& call_;
  Team& team_;
  const T* r_;
  int64_t direction_;
  int64_t first_;
  int64_t count_;
  int64_t n_;
  int64_t width_;
  int64_t state_;
  T* h_;
  T* c_;
  T* gates_;
  T* spare_;
  int64_t step_ = 0;
  std::optional<BlockGemm> coded_;
  std::vector<std::byte> coded_scratch_;
};

void check_lengths(const int32_t* lengths, int64_t batch, int64_t steps) {
  for (int64_t i = 0; lengths != nullptr && i < batch; ++i) {
    require(lengths[i] >= 0 && lengths[i] <= steps,
            "expected each sequence length to be from 0 to {}, got {}", steps, lengths[i]);
  }
}

/// Directions and sequences are independent, so threads share those where there are several, and
/// otherwise each step's product.
template <class T>
void run_layer(const Layer<T>& layer, const Call& call, const T* weights, T* scratch) {
  const int64_t directions = layer.weights.directions;
  const int64_t rows = std::max(ceil_div(layer.batch, ceil_div(call.team().size(), directions)),
                                layer.weights.simd->tile_rows);
  const int64_t blocks = ceil_div(layer.batch, rows);
  const auto sweep = [&](Team& team, int64_t task) {
    const int64_t first = task % blocks * rows;
    Sweep<T>(layer, call, team, weights, scratch, task / blocks, first,
             std::min(rows, layer.batch - first))
        .run();
  };
  if (directions * blocks == 1) return sweep(call.team(), 0);
  const double cycles = static_cast<double>(layer.steps * layer.weights.main(1)) / 8;
  call.team().for_ranges(directions * blocks, cycles, [&](int64_t task, int64_t end) {
    Team alone(1);
    for (; task < end; ++task) sweep(alone, task);
  });
}

template <class T>
Launch recurrence(Setup& s, const Simd& simd, const std::optional<PackedRecurrence>& packed) {
  Layer<T> layer(s, simd);
  if (packed) layer.codes = packed->codes;
  const size_t scratch = s.reserve(s.out_size(1) * (layer.cell + 1) * sizeof(T));
  const size_t unpacked =
      s.reserve(RecurrentWeights<T>::kPacks && !packed ? layer.weights.size() * 4 : 0);
  return [=](const Call& call) {
    check_lengths(call.in<int32_t>(ops::kSequenceLengths), layer.batch, layer.steps);
    const T* weights = packed ? packed->words.data<T>() : call.in<T>(ops::kRecurrentWeights);
    if constexpr (RecurrentWeights<T>::kPacks) {
      if (!packed) {
        layer.weights.lay_out(weights, call.scratch<float>(unpacked));
        weights = call.scratch<float>(unpacked);
      }
    }
    run_layer(layer, call, weights, call.scratch<T>(scratch));
  };
}

}  // namespace

void add_recurrent(KernelTable& table) {
  table.add_factory(ops::kRecurrence, native_floats, [&simd = table.simd()](const Node& node) {
    return Kernel{[&simd, packed = PackedRecurrence::of(node, simd)](Setup& s) {
      return visit_float(s.dtype(), [&]<class T>() { return recurrence<T>(s, simd, packed); });
    }};
  });
}

}  // namespace onward::cpu
