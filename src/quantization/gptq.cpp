// With the Hessian factored as transpose(U) @ U, errors E cost |E @ transpose(U)|², whose column k
// depends only on the columns of E from k on. So the columns are rounded from the last to the
// first, each towards the number that would make its own term zero. That is GPTQ without its
// inverse.

#include "quantization/gptq.h"

#include <cmath>

#include "base/numbers/block_rounding.h"

namespace onward::quantization {
namespace {

/// Work on this many columns is done by plain loops, and the rest by matrix products.
constexpr int64_t kPanel = 64;

/// Copies rows `top` to `bottom`, and columns `left` to `right`.
Tensor submatrix(const Tensor& matrix, int64_t top, int64_t bottom, int64_t left, int64_t right) {
  Tensor part(DType::kFloat32, {bottom - top, right - left});
  for (int64_t row = top; row < bottom; ++row) {
    std::copy_n(matrix.data<float>() + row * matrix.shape()[1] + left, right - left,
                part.data<float>() + (row - top) * (right - left));
  }
  return part;
}

void add_scaled(float* __restrict target, const float* source, float factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) target[i] += factor * source[i];
}

/// Adds `factor` times a matrix to the part of another that starts at this row and column.
void add_at(const Tensor& target, int64_t top, int64_t left, const Tensor& part, float factor) {
  const int64_t width = part.shape()[1];
  for (int64_t row = 0; row < part.shape()[0]; ++row) {
    add_scaled(target.data<float>() + (top + row) * target.shape()[1] + left,
               part.data<float>() + row * width, factor, width);
  }
}

Runner product_runner(std::shared_ptr<const OpRegistry> ops, const Job& job) {
  Draft draft(Model{std::make_unique<Graph>(std::move(ops))});
  Builder b(draft.graph());
  const auto matrix = [&] {
    return b(draft.add_given({{DType::kFloat32}, Dims{Dim::unknown(), Dim::unknown()}}));
  };
  const Expr left = matrix().transpose({1, 0});
  draft.graph().add_output(left.with("MatMul", matrix()));
  return std::move(draft).compile(job);
}

}  // namespace

Multiplier::Multiplier(std::shared_ptr<const OpRegistry> ops, const Job& job)
    : runner_(product_runner(std::move(ops), job)) {}

Tensor Multiplier::operator()(const Tensor& a, const Tensor& b) const {
  return runner_({"its statistics", {}}, std::array{a, b})[0];
}

Hessian::Hessian(int64_t width, const Multiplier& multiply)
    : multiply_(&multiply),
      sums_(Tensor::zeros(DType::kFloat32, {width, width})),
      waiting_(DType::kFloat32, {1024, width}) {}

void Hessian::add(const Tensor& rows) {
  const int64_t width = sums_.shape()[0];
  for (int64_t first = 0; first < rows.size(); first += width) {
    std::copy_n(rows.data<float>() + first, width, waiting_.data<float>() + waiting_count_ * width);
    if (++waiting_count_ == waiting_.shape()[0]) add_waiting();
  }
}

void Hessian::add_waiting() {
  constexpr int64_t kBand = 384;
  const int64_t width = sums_.shape()[0];
  const int64_t count = std::exchange(waiting_count_, 0);
  for (int64_t first = 0; count > 0 && first < width; first += kBand) {
    const Tensor band = submatrix(waiting_, 0, count, first, std::min(first + kBand, width));
    add_at(sums_, first, first, (*multiply_)(band, submatrix(waiting_, 0, count, first, width)), 1);
  }
}

Tensor Hessian::finish() && {
  add_waiting();
  waiting_ = {};
  return std::move(sums_);
}

Compensator::Compensator(const Tensor& hessian, const Multiplier& multiply)
    : multiply_(&multiply), order_(iota(0, hessian.shape()[0])) {
  const int64_t width = std::ssize(order_);
  const auto* sums = hessian.data<float>();
  std::vector<float> powers(width);
  for (int64_t k = 0; k < width; ++k) powers[k] = sums[k * width + k];
  // The strongest channels go first, while most others are left to make up for them.
  std::ranges::stable_sort(order_, {}, [&](int64_t k) { return powers[k]; });

  // Damping keeps the shifts from fitting just these examples. An own damping of 1%
  // gives SmolLM2 a sixth more KL divergence on like text, and a third more on other text. The
  // median stands for a usual channel, since a few outliers can make up most of the mean.
  constexpr double kOwnDamping = 0.3;
  constexpr double kUsualDamping = 0.05;
  const float usual = std::max(powers[order_[width / 2]], 1e-6F * powers[order_.back()]);
  std::vector<float> sizes(width);
  for (int64_t k = 0; k < width; ++k) {
    const double damped = powers[order_[k]] * (1 + kOwnDamping) + kUsualDamping * usual;
    sizes[k] = static_cast<float>(std::sqrt(std::max(damped, 1e-30)));
  }
  // With ones on its diagonal, the matrix can be factored in float32.
  feedback_ = Tensor::zeros(DType::kFloat32, {width, width});
  auto* u = feedback_.data<float>();
  for (int64_t i = 0; i < width; ++i) {
    u[i * width + i] = 1;
    for (int64_t j = i + 1; j < width; ++j) {
      const auto [low, high] = std::minmax(order_[i], order_[j]);
      u[i * width + j] = sums[low * width + high] / sizes[i] / sizes[j];
    }
  }
  factor(multiply);
  importance_.assign(round_up(width, kRoundedBlock), 1);
  for (int64_t k = 0; k < width; ++k) {
    const float pivot = u[k * width + k] * sizes[k];
    importance_[order_[k]] = std::pow(pivot / sizes[width / 2], 2.0F);
    for (int64_t j = k; j < width; ++j) u[k * width + j] *= sizes[j] / pivot;
  }
}

/// This is Cholesky's factorization, in place in the upper triangle.
void Compensator::factor(const Multiplier& multiply) {
  constexpr float kLeastPivot = 1e-4F;
  const int64_t width = std::ssize(order_);
  auto* u = feedback_.data<float>();
  for (int64_t first = 0; first < width; first += kPanel) {
    const int64_t end = std::min(first + kPanel, width);
    if (first > 0) {
      const Tensor done = multiply(submatrix(feedback_, 0, first, first, end),
                                   submatrix(feedback_, 0, first, first, width));
      add_at(feedback_, first, first, done, -1);
    }
    for (int64_t k = first; k < end; ++k) {
      float* row = u + k * width + k;
      for (int64_t i = first; i < k; ++i)
        add_scaled(row, u + i * width + k, -u[i * width + k], width - k);
      const float pivot = std::sqrt(std::max(row[0], kLeastPivot));
      for (int64_t j = 1; j < width - k; ++j) row[j] /= pivot;
      row[0] = pivot;
    }
  }
}

ops::BlockRows Compensator::round(const Tensor& weights, Team& team) const {
  constexpr int64_t kRowsAtOnce = 64;
  const int64_t rows = weights.shape()[0];
  const int64_t width = weights.shape()[1];
  const int64_t blocks = ceil_div(width, kRoundedBlock);
  const auto for_each_range = [&](FunctionRef<void(int64_t, int64_t)> body) {
    team.for_each(ceil_div(rows, kRowsAtOnce), [&](int64_t i, int) {
      body(i * kRowsAtOnce, std::min(kRowsAtOnce, rows - i * kRowsAtOnce));
    });
  };

  // These have a row for each column or block, so that loops run along the outputs. A row of
  // `errors` holds the weights until they are rounded.
  const Tensor errors(DType::kFloat32, {width, rows});
  std::vector<float> scales(blocks * rows);
  std::vector<uint8_t> levels(blocks * kRoundedBlock * rows, 8);
  for_each_range([&](int64_t top, int64_t count) {
    std::vector<float> padded(blocks * kRoundedBlock);
    for (int64_t row = top; row < top + count; ++row) {
      std::copy_n(weights.data<float>() + row * width, width, padded.data());
      for (int64_t block = 0; block < blocks; ++block) {
        scales[block * rows + row] = weighted_4_bit_scale(&padded[block * kRoundedBlock],
                                                          &importance_[block * kRoundedBlock]);
      }
    }
    for (int64_t k = 0; k < width; ++k) {
      for (int64_t row = top; row < top + count; ++row)
        errors.data<float>()[k * rows + row] = weights.data<float>()[row * width + order_[k]];
    }
  });

  const auto* u = feedback_.data<float>();
  for (int64_t end = width; end > 0; end -= kPanel) {
    const int64_t first = std::max<int64_t>(end - kPanel, 0);
    Tensor shifts = Tensor::zeros(DType::kFloat32, {end - first, rows});
    if (end < width) {
      const Tensor shares(DType::kFloat32, {width - end, end - first});
      for (int64_t i = 0; i < shares.size(); ++i)
        shares.data<float>()[i] = u[(first + i % (end - first)) * width + end + i / (end - first)];
      shifts = (*multiply_)(shares, errors.part(end * rows, {width - end, rows}));
    }
    for_each_range([&](int64_t top, int64_t count) {
      for (int64_t k = end - 1; k >= first; --k) {
        float* shift = shifts.data<float>() + (k - first) * rows + top;
        float* own = errors.data<float>() + k * rows + top;
        for (int64_t j = k + 1; j < end; ++j)
          add_scaled(shift, own + (j - k) * rows, u[k * width + j], count);
        const float* scale = &scales[order_[k] / kRoundedBlock * rows + top];
        uint8_t* codes = &levels[order_[k] * rows + top];
        for (int64_t i = 0; i < count; ++i) {
          // A scale of zero gives a NaN here, and so the lowest level.
          float level = (own[i] + shift[i]) / scale[i];
          level = level > -8 ? level : -8;
          level = (level < 7 ? level : 7) + kDropsFraction - kDropsFraction;
          own[i] -= level * scale[i];
          codes[i] = static_cast<uint8_t>(static_cast<int32_t>(level) + 8);
        }
      }
    });
  }

  const int64_t bytes = blocks * kRoundedBlock / 2;
  ops::BlockRows packed = {std::vector<uint8_t>(rows * bytes), std::vector<float>(rows * blocks)};
  for_each_range([&](int64_t top, int64_t count) {
    for (int64_t i = 0; i < bytes; ++i) {
      for (int64_t row = top; row < top + count; ++row) {
        packed.codes[row * bytes + i] =
            levels[2 * i * rows + row] | levels[(2 * i + 1) * rows + row] << 4;
      }
    }
    for (int64_t i = top * blocks; i < (top + count) * blocks; ++i)
      packed.scales[i] = scales[i % blocks * rows + i / blocks];
  });
  return packed;
}

}  // namespace onward::quantization
