// Norms over groups of channels, with the channels first or last.

#include <algorithm>
#include <cmath>

#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

/// It finds the moments of each channel in each block of pixels, joins those of a group, and then
/// standardizes. The blocks depend on the shape alone.
class GroupNorm {
 public:
  GroupNorm(Setup& s, const Simd& simd)
      : simd_(&simd),
        is_last_(s.node.flag("channels_last")),
        batch_(s.shape()[0]),
        channels_(s.size(1)),
        groups_(s.node.has("num_groups") ? s.node.integer("num_groups") : channels_),
        pixels_(s.size() / batch_ / channels_),
        block_pixels_(std::min(
            pixels_, is_last_ ? std::max<int64_t>(kBlockFloats / channels_, 32) : kBlockFloats)),
        blocks_(ceil_div(pixels_, block_pixels_)),
        // A block of short planes takes several.
        block_channels_(is_last_ ? channels_ : std::max<int64_t>(kBlockFloats / pixels_, 1)),
        epsilon_(s.node.real("epsilon")),
        activation_(activation_of(s.node)),
        moments_(s.reserve(batch_ * blocks_ * channels_ * sizeof(simd::Moments))),
        statistics_(s.reserve(2 * batch_ * channels_ * sizeof(float))) {
    s.allow_in_place(0);
  }

  void operator()(const Call& call) const {
    auto* moments = call.scratch<simd::Moments>(moments_);
    auto* means = call.scratch<float>(statistics_);
    float* factors = means + batch_ * channels_;
    for_each_block(call.team(), [&](const Block& b) {
      (is_last_ ? simd_->column_moments : simd_->row_moments)(
          call.in<float>(0) + b.start, b.rows, b.columns,
          moments + (b.image * blocks_ + b.block) * channels_ + b.channel);
    });
    const int64_t width = channels_ / groups_;
    call.team().for_ranges(batch_ * groups_, static_cast<double>(40 + 8 * width * blocks_),
                           [&](int64_t i, int64_t end) {
                             for (; i < end; ++i) {
                               const int64_t first = i % groups_ * width;
                               const auto [mean, variance] =
                                   join(moments + i / groups_ * blocks_ * channels_ + first, width);
                               const double factor = 1 / std::sqrt(variance + epsilon_);
                               for (int64_t c = 0; c < width; ++c) {
                                 means[i * width + c] = static_cast<float>(mean);
                                 factors[i * width + c] =
                                     static_cast<float>(factor * call.in<float>(1)[first + c]);
                               }
                             }
                           });
    for_each_block(call.team(), [&](const Block& b) {
      const int64_t at = b.image * channels_ + b.channel;
      simd_->standardize(
          {means + at, factors + at, call.in<float>(2) + b.channel, is_last_, activation_},
          call.in<float>(0) + b.start, call.out<float>() + b.start, b.rows, b.columns);
    });
  }

 private:
  /// A block stays in the L1 cache for its second pass.
  static constexpr int64_t kBlockFloats = 4 << 10;

  /// A Block is a dense matrix, whose rows are pixels if the channels are last.
  struct Block {
    int64_t image;
    int64_t block;
    int64_t channel;
    int64_t start;
    int64_t rows;
    int64_t columns;
  };

  int64_t pixels_in(int64_t block) const {
    return std::min(block_pixels_, pixels_ - block * block_pixels_);
  }

  void for_each_block(Team& team, FunctionRef<void(const Block&)> body) const {
    const int64_t parts = ceil_div(channels_, block_channels_);
    team.for_ranges(
        batch_ * parts * blocks_,
        static_cast<double>(block_pixels_ * std::min(block_channels_, channels_)) / 3,
        [&](int64_t i, int64_t end) {
          for (; i < end; ++i) {
            Block b = {i / blocks_ / parts, i % blocks_, i / blocks_ % parts * block_channels_};
            const int64_t pixel = b.block * block_pixels_;
            b.start = b.image * channels_ * pixels_ +
                      (is_last_ ? pixel * channels_ : b.channel * pixels_ + pixel);
            b.rows = std::min(block_channels_, channels_ - b.channel);
            b.columns = pixels_in(b.block);
            if (is_last_) std::swap(b.rows, b.columns);
            body(b);
          }
        });
  }

  /// Returns the mean and the variance of `width` neighbouring channels.
  std::pair<double, double> join(const simd::Moments* moments, int64_t width) const {
    const auto average = [&](const auto& term) {
      double total = 0;
      for (int64_t block = 0; block < blocks_; ++block) {
        for (const simd::Moments& each : std::span(moments + block * channels_, width))
          total += term(each, static_cast<double>(pixels_in(block)));
      }
      return total / static_cast<double>(width * pixels_);
    };
    const double mean = average([](simd::Moments m, double count) { return count * m.mean; });
    return {mean, average([&](simd::Moments m, double count) {
              return m.squares + count * (m.mean - mean) * (m.mean - mean);
            })};
  }

  const Simd* simd_;
  bool is_last_;
  int64_t batch_;
  int64_t channels_;
  int64_t groups_;
  int64_t pixels_;
  int64_t block_pixels_;
  int64_t blocks_;
  int64_t block_channels_;
  double epsilon_;
  simd::Activation activation_;
  size_t moments_;
  size_t statistics_;
};

}  // namespace

void add_group_norm(KernelTable& table) {
  table.add(kGroupNorm, any_type,
            [](Setup& s, const Simd& simd) -> Launch { return GroupNorm(s, simd); });
}

}  // namespace onward::cpu
