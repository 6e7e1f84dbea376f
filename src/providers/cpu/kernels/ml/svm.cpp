// Support vector machines, with libsvm's layout: there is a classifier for each pair of classes.

#include <cmath>
#include <numeric>

#include "base/numbers/convert.h"
#include "ops/ml/ml.h"
#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/kernels/class_kernel.h"

namespace onward::cpu {
namespace {

/// SupportVectors holds the vectors, and the kernel function that says how alike a row is to each.
class SupportVectors {
 public:
  /// With a `count` of 0 the model is linear, and its `weight_rows` rows of coefficients serve.
  SupportVectors(const Node& node, const Simd& simd, int64_t count, int64_t weight_rows)
      : simd_(simd),
        kind_(static_cast<Kind>(node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}))),
        count_(count > 0 ? count : weight_rows) {
    if (count == 0) kind_ = Kind::kLinear;
    const char* name = count > 0 ? "support_vectors" : "coefficients";
    const Floats& vectors = node.floats(name);
    require(!vectors.empty() && vectors.size() % count_ == 0,
            "expected '{}' to have {} rows, got {} numbers", name, count_, vectors.size());
    features_ = std::ssize(vectors) / count_;
    lay_out(vectors);
    const Floats& given = node.floats("kernel_params");
    require(given.empty() || given.size() == 3,
            "expected 'kernel_params' to be gamma, coef0 and degree, got {} numbers", given.size());
    if (given.empty()) return;
    gamma_ = given[0];
    offset_ = given[1];
    degree_ = given[2];
  }

  /// Returns a launch that calls `score(call, row, kernel_values)` for each row.
  template <class Score>
  Launch for_each_row(const Setup& s, Score score) const {
    require(s.shape().back() == features_, "expected rows of {} features, got shape {}", features_,
            s.shape());
    return [this, score, dtype = s.dtype(), rows = s.size() / features_](const Call& call) {
      const auto cycles = static_cast<double>(count_ * (features_ + 32)) / 8;
      call.team().for_ranges(rows, cycles, [&](int64_t row, int64_t end) {
        const int64_t block = std::min(end - row, kBlockRows);
        const int64_t stride = round_up(count_, kPanel);
        Floats x(block * features_);
        Floats kernel_values(block * stride);
        while (row < end) {
          const int64_t count = std::min(block, end - row);
          convert(dtype, call.in(0) + row * features_ * size_of(dtype), DType::kFloat32, x.data(),
                  count * features_);
          compare(x.data(), count, kernel_values.data(), stride);
          for (int64_t i = 0; i < count; ++i, ++row) {
            score(call, row, std::span<const float>(&kernel_values[i * stride], count_));
          }
        }
      });
    };
  }

 private:
  enum class Kind : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };

  static constexpr int64_t kBlockRows = 12;
  /// For distances, this many vectors lie side by side, so that their sums stay in registers.
  static constexpr int64_t kPanel = 16;

  void lay_out(const Floats& vectors) {
    if (kind_ != Kind::kRadial) {
      panels_ = Tensor(DType::kFloat32, {packed_size(simd_, features_, count_)});
      return pack(simd_, {vectors.data(), features_, count_, 1, features_}, panels_.data<float>());
    }
    Floats panels(round_up(count_, kPanel) * features_);
    for (int64_t i = 0; i < count_; ++i) {
      for (int64_t k = 0; k < features_; ++k) {
        panels[(i / kPanel * features_ + k) * kPanel + i % kPanel] = vectors[i * features_ + k];
      }
    }
    panels_ = Tensor::of(panels);
  }

  /// This avoids a matrix product, whose terms would cancel for features far from zero.
  void square_distances(const float* x, float* y) const {
    const float* panel = panels_.data<float>();
    for (int64_t first = 0; first < count_; first += kPanel) {
      std::array<float, kPanel> sums{};
      for (int64_t k = 0; k < features_; ++k, panel += kPanel) {
        // Unrolled first, GCC would vectorize along the features instead.
#pragma GCC unroll 4
        for (int64_t i = 0; i < kPanel; ++i) sums[i] += (x[k] - panel[i]) * (x[k] - panel[i]);
      }
      std::ranges::copy(sums, y + first);
    }
  }

  void compare(const float* x, int64_t rows, float* y, int64_t stride) const {
    if (kind_ == Kind::kRadial) {
      for (int64_t i = 0; i < rows; ++i) square_distances(x + i * features_, y + i * stride);
    } else {
      multiply_small(simd_, {x, panels_.data<float>(), y}, rows, count_, features_, features_,
                     stride);
    }
    for (int64_t i = 0; i < rows && kind_ != Kind::kLinear; ++i)
      apply_kernel({y + i * stride, y + i * stride + count_});
  }

  /// Turns distances or products into the kernel function's values.
  void apply_kernel(std::span<float> row) const {
    const float scale = kind_ == Kind::kRadial ? -gamma_ : gamma_;
    const float shift = kind_ == Kind::kRadial ? 0 : offset_;
    for (float& x : row) x = scale * x + shift;
    if (kind_ != Kind::kPolynomial) {
      const auto function = kind_ == Kind::kRadial ? simd::Function::kExp : simd::Function::kTanh;
      simd_.unary({function}, row.data(), row.data(), count_);
    } else if (degree_ == 2) {
      for (float& x : row) x *= x;
    } else if (degree_ == 3) {
      for (float& x : row) x *= x * x;
    } else {
      for (float& x : row) x = std::pow(x, degree_);
    }
  }

  const Simd& simd_;
  Kind kind_;
  int64_t count_;
  int64_t features_ = 0;
  Tensor panels_;
  float gamma_ = 0;
  float offset_ = 0;
  float degree_ = 0;
};

const Floats& at_least(const Node& node, std::string_view name, int64_t count) {
  const Floats& numbers = node.floats(name);
  require(std::ssize(numbers) >= count, "expected '{}' to have {} numbers, got {}", name, count,
          numbers.size());
  return numbers;
}

double dot(const float* a, const float* b, int64_t count) {
  // There are several sums, since a single one would wait for each addition.
  std::array<double, 4> sums{};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int k = 0; k < 4; ++k) sums[k] += static_cast<double>(a[i + k]) * b[i + k];
  }
  for (; i < count; ++i) sums[0] += static_cast<double>(a[i]) * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

class SvmRegressor {
 public:
  SvmRegressor(const Node& node, const Simd& simd)
      : count_(node.integer("n_supports")),
        vectors_(node, simd, count_, 1),
        weights_(count_ > 0 ? at_least(node, "coefficients", count_) : Floats{1}),
        bias_(at_least(node, "rho", 1)[0]),
        gives_sign_(node.flag("one_class")) {
    require(count_ >= 0, "expected 'n_supports' not to be negative, got {}", count_);
  }

  Launch prepare(Setup& s) const {
    return vectors_.for_each_row(s, [this](const Call& call, int64_t row, auto kernel_values) {
      const double y =
          dot(weights_.data(), kernel_values.data(), std::ssize(kernel_values)) + bias_;
      const double sign = y > 0 ? 1 : -1;
      call.out<float>()[row] = static_cast<float>(gives_sign_ ? sign : y);
    });
  }

 private:
  int64_t count_;
  SupportVectors vectors_;
  Floats weights_;
  float bias_;
  bool gives_sign_;
};

/// Computes each class's probability, from `wins[i * n + j]`, the chance that i beats j. This is
/// the second method of Wu, Lin and Weng (2004). It stops where libsvm does, since that shows in
/// the result.
void pairwise_coupling(const std::vector<double>& wins, int64_t n, float* result) {
  std::vector<double> q(n * n);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      if (i == j) continue;
      q[i * n + i] += wins[j * n + i] * wins[j * n + i];
      q[i * n + j] = -wins[j * n + i] * wins[i * n + j];
    }
  }
  std::vector<double> p(n, 1.0 / static_cast<double>(n));
  std::vector<double> qp(n);
  const auto objective = [&] { return std::inner_product(p.begin(), p.end(), qp.begin(), 0.0); };
  for (int64_t i = 0; i < n; ++i) qp[i] = std::inner_product(p.begin(), p.end(), &q[i * n], 0.0);
  const double tolerance = 0.005 / static_cast<double>(n);
  for (int sweep = 0; sweep < 100; ++sweep) {
    const double level = objective();
    if (std::ranges::all_of(qp, [&](double x) { return std::abs(x - level) < tolerance; })) break;
    for (int64_t i = 0; i < n; ++i) {
      const double step = (objective() - qp[i]) / q[i * n + i];
      const double shrink = 1 / (1 + step);
      p[i] += step;
      for (int64_t j = 0; j < n; ++j) {
        p[j] *= shrink;
        qp[j] = (qp[j] + step * q[i * n + j]) * shrink;
      }
    }
  }
  std::ranges::copy(p, result);
}

/// Returns where each class's vectors start, and then where the last one's end.
Ints class_starts(const Node& node, int64_t classes) {
  const Ints& counts = node.ints("vectors_per_class");
  const int64_t numbers = std::ssize(node.floats("support_vectors"));
  if (numbers == 0 && std::ranges::count(counts, 0) == std::ssize(counts)) return {0};
  require(classes > 1 && std::ssize(counts) == classes,
          "expected 'vectors_per_class' to count for each of two or more classes, got {} for {}",
          counts, classes);
  Ints starts = {0};
  for (const int64_t count : counts) {
    require(count >= 0 && count <= numbers - starts.back(),
            "expected 'vectors_per_class' to count the support vectors, got {}", counts);
    starts.push_back(starts.back() + count);
  }
  require(starts.back() > 0, "expected 'vectors_per_class' not to be all zeros");
  return starts;
}

class SvmClassifier {
 public:
  SvmClassifier(const Node& node, const Simd& simd)
      : labels_(ops::class_labels(node)),
        classes_(labels_.size()),
        starts_(class_starts(node, classes_)),
        class_pairs_(starts_.back() > 0 ? classes_ * (classes_ - 1) / 2 : 0),
        vectors_(node, simd, starts_.back(), classes_),
        weights_(at_least(node, "coefficients", (classes_ - 1) * starts_.back())),
        biases_(at_least(node, "rho", std::max<int64_t>(class_pairs_, 1))),
        slopes_(at_least(node, "prob_a", node.floats("prob_a").empty() ? 0 : class_pairs_)),
        shifts_(at_least(node, "prob_b", slopes_.empty() ? 0 : class_pairs_)) {}

  Launch prepare(Setup& s) const {
    const int64_t width = s.output_count() > 1 ? s.out_shape(1)[1] : 0;
    return vectors_.for_each_row(s, [this, width](const Call& call, int64_t row,
                                                  auto kernel_values) {
      float* scores = width > 0 ? call.out<float>(1) + row * width : nullptr;
      const int64_t winner = class_pairs_ > 0 ? vote_one_versus_one(kernel_values, scores)
                                              : score_classes(kernel_values, scores);
      const size_t size = size_of(labels_.dtype());
      copy_elements(labels_.dtype(), labels_.bytes() + winner * size, call.out() + row * size, 1);
    });
  }

 private:
  // These two return the winning class, and write the scores unless that is null.

  int64_t score_classes(std::span<const float> products, float* scores) const {
    for (int64_t i = 0; i < classes_ && scores != nullptr; ++i) {
      scores[i] = products[i] + biases_[0];
    }
    return std::ranges::max_element(products) - products.begin();
  }

  int64_t vote_one_versus_one(std::span<const float> kernel_values, float* scores) const {
    // A class's vectors have a row of weights for each of its rivals.
    const auto support = [&](int64_t own, int64_t row) {
      return dot(weights_.data() + row * starts_.back() + starts_[own],
                 kernel_values.data() + starts_[own], starts_[own + 1] - starts_[own]);
    };
    Ints votes(classes_);
    std::vector<double> wins(scores != nullptr && !slopes_.empty() ? classes_ * classes_ : 0);
    for (int64_t i = 0, class_pair = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++class_pair) {
        const double margin = support(i, j - 1) + support(j, i) + biases_[class_pair];
        ++votes[margin > 0 ? i : j];
        if (!wins.empty()) {
          const double chance =
              1 / (1 + std::exp(margin * slopes_[class_pair] + shifts_[class_pair]));
          wins[i * classes_ + j] = std::clamp(chance, 1e-7, 1 - 1e-7);
          wins[j * classes_ + i] = 1 - wins[i * classes_ + j];
        } else if (scores != nullptr) {
          if (classes_ == 2) *scores++ = static_cast<float>(-margin);
          *scores++ = static_cast<float>(margin);
        }
      }
    }
    if (!wins.empty()) pairwise_coupling(wins, classes_, scores);
    return std::ranges::max_element(votes) - votes.begin();
  }

  Tensor labels_;
  int64_t classes_;
  Ints starts_;
  int64_t class_pairs_;  ///< There are none in a linear model.
  SupportVectors vectors_;
  Floats weights_;
  Floats biases_;
  Floats slopes_;
  Floats shifts_;
};

}  // namespace

void add_svm(KernelTable& table) {
  const Simd& simd = table.simd();
  table.add_factory("ai.onnx.ml.SVMRegressor", native_numbers,
                    [&simd](const Node& node) { return kernel_from<SvmRegressor>(node, simd); });
  table.add_factory(
      "ai.onnx.ml.SVMClassifier",
      [](const Node& node) {
        return native_numbers(node) && node.string("post_transform") == "NONE";
      },
      [&simd](const Node& node) { return kernel_from<SvmClassifier>(node, simd); });
}

}  // namespace onward::cpu
