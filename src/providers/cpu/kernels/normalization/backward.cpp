// The operators of ops/backward.h, and the product that gives a weight's gradient.

#include "ops/backward.h"

#include "providers/cpu/compute/linear/transposed_product.h"
#include "providers/cpu/compute/convolution/weight_gradient.h"
#include "providers/cpu/compute/convolution/window_runs.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/backward.h"
#include "providers/cpu/lowering/private_ops.h"
#include "providers/cpu/simd/training.h"

namespace onward::cpu {
namespace {

/// Sums down the columns of a tall matrix. Each band of rows has two vectors of its own, so the
/// result does not depend on the threads.
class Bands {
 public:
  struct Band {
    int64_t start;  ///< In elements.
    int64_t rows;
    float* first;
    float* second;
  };

  Bands(Setup& s, int64_t columns)
      : columns_(columns),
        rows_(s.size() / std::max<int64_t>(columns, 1)),
        height_(std::max(kBandFloats / std::max<int64_t>(columns, 1), kMinRows)),
        count_(ceil_div(rows_, height_)),
        scratch_(s.reserve(2 * count_ * columns * sizeof(float))) {}

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }

  /// The vectors start as zeros.
  void fill(const Call& call, double cycles_per_element,
            FunctionRef<void(const Band&)> body) const {
    call.team().for_ranges(count_, cycles_per_element * static_cast<double>(height_ * columns_),
                           [&](int64_t i, int64_t end) {
                             for (; i < end; ++i) {
                               std::fill_n(band(call, i).first, 2 * columns_, 0.0F);
                               body(band(call, i));
                             }
                           });
  }

  /// For each column, the sum of `term(band, column)` over the bands.
  template <class Term>
  std::vector<double> totals(const Call& call, const Term& term) const {
    std::vector<double> sums(columns_);
    for (int64_t i = 0; i < count_; ++i) {
      const Band each = band(call, i);
      for (int64_t column = 0; column < columns_; ++column) sums[column] += term(each, column);
    }
    return sums;
  }

  void write_totals(const Call& call, float* first, float* second) const {
    std::ranges::copy(totals(call, [](const Band& band, int64_t i) { return band.first[i]; }),
                      first);
    std::ranges::copy(totals(call, [](const Band& band, int64_t i) { return band.second[i]; }),
                      second);
  }

 private:
  static constexpr int64_t kBandFloats = 16 << 10;
  static constexpr int64_t kMinRows = 32;

  Band band(const Call& call, int64_t i) const {
    float* vectors = call.scratch<float>(scratch_) + 2 * i * columns_;
    return {i * height_ * columns_, std::min(height_, rows_ - i * height_), vectors,
            vectors + columns_};
  }

  int64_t columns_;
  int64_t rows_;
  int64_t height_;
  int64_t count_;
  size_t scratch_;
};

/// Each band's squares are taken about its own mean, while it is in the cache.
Launch channel_moments(Setup& s, const Simd& simd) {
  return [&simd, bands = Bands(s, s.shape().back())](const Call& call) {
    const int64_t channels = bands.columns();
    bands.fill(call, 0.5, [&](const Bands::Band& band) {
      const simd::ColumnSums::Matrix x = {call.in<float>(0) + band.start, channels};
      const simd::ColumnSums::Matrix centred = {x.data, channels, band.first};
      const auto rows = static_cast<float>(band.rows);
      simd.training.add_column_sums({x, x, band.rows, channels, band.first, band.second});
      simd.binary(simd::Operator::kDiv, band.first, 1, &rows, 0, band.first, channels);
      std::fill_n(band.second, channels, 0.0F);
      simd.training.add_column_sums({centred, centred, band.rows, channels, nullptr, band.second});
    });
    const double share = 1 / static_cast<double>(bands.rows());
    const auto means = bands.totals(call, [&](const Bands::Band& band, int64_t i) {
      return share * static_cast<double>(band.rows) * band.first[i];
    });
    const auto variances = bands.totals(call, [&](const Bands::Band& band, int64_t i) {
      const double shift = band.first[i] - means[i];
      return share * (band.second[i] + static_cast<double>(band.rows) * shift * shift);
    });
    std::ranges::copy(means, call.out<float>(0));
    std::ranges::copy(variances, call.out<float>(1));
  };
}

Launch channel_sums(Setup& s, const Simd& simd) {
  return [&simd, bands = Bands(s, s.shape().back())](const Call& call) {
    const int64_t channels = bands.columns();
    bands.fill(call, 0.5, [&](const Bands::Band& band) {
      simd.training.add_column_sums({{call.in<float>(0) + band.start, channels},
                                     {call.in<float>(1) + band.start, channels, call.in<float>(2)},
                                     band.rows,
                                     channels,
                                     band.first,
                                     band.second});
    });
    bands.write_totals(call, call.out<float>(0), call.out<float>(1));
  };
}

Launch norm_gradient(Setup& s, const Simd& simd) {
  s.allow_in_place(0);
  s.allow_in_place(1);
  return [&simd, bands = Bands(s, s.size(2)), epsilon = s.node.real("epsilon"),
          centres = s.node.flag("centres")](const Call& call) {
    bands.fill(call, 1, [&](const Bands::Band& band) {
      simd.training.norm_gradient({band.rows, bands.columns(), epsilon, centres,
                                   call.in<float>(0) + band.start, call.in<float>(1) + band.start,
                                   call.in<float>(2), call.out<float>() + band.start, band.first,
                                   band.second});
    });
    bands.write_totals(call, call.out<float>(1), call.out<float>(2));
  };
}

Launch transposed_product(Setup& s, const Simd& simd) {
  const int64_t m = s.shape(0)[1];
  const int64_t n = s.shape(1)[1];
  const OuterSum sum(simd, {s.shape(0)[0], m, n, 1, words_of(s.node)}, s.threads());
  return [=, scratch = s.reserve(sum.scratch_bytes())](const Call& call) {
    const auto fill = [&](const OuterSum::Slice& slice, int) {
      slice.give_a(0, call.in<float>(0) + slice.first * m, m);
      slice.give_b(0, call.in<float>(1) + slice.first * n, n);
    };
    sum.run(call.team(), fill, call.out<float>(), call.scratch<float>(scratch));
  };
}

/// Over input 1, which is x.
ops::Window window_of(const Setup& s, const Shape& kernel) {
  const Shape x = s.shape(1);
  return ops::window_of(s.node, {x.begin() + 1, x.end() - 1}, kernel);
}

Launch conv_weight_gradient(Setup& s, const Simd& simd) {
  if (s.size(0) == 0) {
    return
        [count = s.out_size()](const Call& call) { std::fill_n(call.out<float>(), count, 0.0F); };
  }
  const Shape weights = s.out_shape();
  const int64_t groups = s.node.integer("group");
  const WeightGradient gradient =
      plan_weight_gradient(simd,
                           {window_of(s, ops::spatial(weights)), s.shape()[0], groups, weights[1],
                            weights[0] / groups, words_of(s.node), s.node.flag("allows_winograd")},
                           s.threads());
  return [run = gradient.run, scratch = s.reserve(gradient.scratch_bytes)](const Call& call) {
    run(call.team(), call.in<float>(0), call.in<float>(1), call.out<float>(),
        call.scratch<float>(scratch));
  };
}

/// Windows overlap, so an image is one thread's.
Launch max_pool_gradient(Setup& s, const Simd& simd) {
  const auto runs = std::make_shared<const WindowRuns>(window_of(s, s.node.ints("kernel_shape")), 1,
                                                       s.shape().back());
  return [runs, &simd, batch = s.shape()[0]](const Call& call) {
    call.team().for_ranges(
        batch, static_cast<double>(runs->input_size()), [&](int64_t image, int64_t end) {
          Team alone(1);
          for (; image < end; ++image) {
            const float* dy = call.in<float>(0) + image * runs->output_size();
            const float* x = call.in<float>(1) + image * runs->input_size();
            auto* y = const_cast<float*>(call.in<float>(2)) + image * runs->output_size();
            float* dx = call.out<float>() + image * runs->input_size();
            std::fill_n(dx, runs->input_size(), 0.0F);
            runs->for_each(alone, 0, [&](const WindowRuns::Run& run) {
              simd.training.max_pool_gradient(runs->bind(run, x, y), dy + run.output,
                                              dx + run.input);
            });
          }
        });
  };
}

bool has_channels_last(const Node& node) {
  return float32_only(node) && node.integer("axis") == -1;
}

}  // namespace

void add_backward(KernelTable& table) {
  table.add(ops::kChannelMoments, has_channels_last, channel_moments);
  table.add(ops::kChannelSums, has_channels_last, channel_sums);
  table.add(ops::kNormGradient, float32_only, norm_gradient);
  table.add(kTransposedProduct, any_type, transposed_product);
  table.add(kConvWeightGradient, any_type, conv_weight_gradient);
  table.add(kMaxPoolGradient, any_type, max_pool_gradient);
}

}  // namespace onward::cpu
