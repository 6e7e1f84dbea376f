// The operators that train norms: statistics of channels, and the gradients.

#include "ops/normalization/backward.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/simd/training.h"

namespace onward::cpu {
namespace {

/// Bands sums down the columns of a tall matrix. Each band of rows has two vectors of its own, so
/// the result does not depend on the threads.
class Bands {
 public:
  struct Band {
    int64_t start;  ///< It is counted in elements.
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

  /// Returns, for each column, the sum of `term(band, column)` over the bands.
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

bool has_channels_last(const Node& node) {
  return float32_only(node) && node.integer("axis") == -1;
}

}  // namespace

void add_normalization_backward(KernelTable& table) {
  table.add(ops::kChannelMoments, has_channels_last, channel_moments);
  table.add(ops::kChannelSums, has_channels_last, channel_sums);
  table.add(ops::kNormGradient, float32_only, norm_gradient);
}

}  // namespace onward::cpu
