#include "providers/cpu/compute/ml/forest.h"

#include <algorithm>
#include <cmath>

#include "base/numbers/convert.h"
#include "base/numbers/visit.h"
#include "providers/cpu/compute/ml/forest_layout.h"

namespace onward::cpu {
namespace {

/// A block of rows goes through one tree after another, so that a tree is fetched once for all of
/// them. Its keys and scores take about this much, and stay in the second-level cache.
constexpr int64_t kKeyBlockBytes = 128 << 10;
constexpr int64_t kMaxKeyBlockRows = 512;
constexpr double kStepCycles = 2;

/// `kHasSets` keeps the check for set tests out of the forests that have none.
template <class T, bool kHasSets>
class LaidOutForest final : public Forest {
 public:
  using Layout = ForestLayout<T>;

  explicit LaidOutForest(Layout layout) : layout_(std::move(layout)) {
    for (const auto& column : layout_.columns) features_ = std::max(features_, column.feature + 1);
    for (const auto& tree : layout_.trees) row_cycles_ += kStepCycles * (tree.depth + 1);
  }

  int64_t features() const override { return features_; }

  /// Whole groups of rows walk each tree together. Each row left over walks groups of trees.
  void score(const ForestRows& rows, Team& team) const override {
    const int64_t groups = rows.count / kLanes;
    team.for_ranges(groups, kLanes * row_cycles_, [&](int64_t begin, int64_t end) {
      score_groups(rows, begin * kLanes, end * kLanes);
    });
    for (int64_t row = groups * kLanes; row < rows.count; ++row) score_row(rows, row, team);
  }

 private:
  using Key = typename Layout::Key;
  using Node = typename Layout::Node;
  static constexpr int64_t kLanes = Layout::kLanes;
  using Cursors = std::array<uint32_t, kLanes>;

  int64_t keys_per_row() const { return std::ssize(layout_.columns) + 1; }

  /// Writes a row's keys, `stride` apart.
  void read_keys(const ForestRows& rows, int64_t row, Key* keys, int64_t stride) const {
    visit_types<float, double, int64_t, int32_t>(rows.dtype, [&]<class X>() {
      const X* x = reinterpret_cast<const X*>(rows.features) + row * rows.width;
      Key* key = keys;
      *key = Layout::kLowest;
      for (const auto& [feature, nan] : layout_.columns) {
        key += stride;
        *key = Layout::key_of(static_cast<T>(x[feature]), nan);
      }
    });
  }

  /// Takes each lane down to its leaf. `key_at(offset, lane)` reads a key.
  template <class KeyAt>
  [[gnu::always_inline]] Cursors walk(Cursors cursors, uint32_t depth, const KeyAt& key_at) const {
    const Node* nodes = layout_.nodes.data();
    for (; depth > 0; --depth) {
      uint32_t in_branches = 0;
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) {
        const Node& node = nodes[cursors[lane]];
        in_branches |= node.keys;
        if (kHasSets && (node.keys & Layout::kSetFlag) != 0) {
          const Key key = key_at(node.keys ^ Layout::kSetFlag, lane);
          cursors[lane] = node.next + (is_member(layout_.sets[node.limit], key) ? 1 : 0);
        } else {
          cursors[lane] = node.next + (key_at(node.keys, lane) > node.limit ? 1 : 0);
        }
      }
      if (in_branches == 0) break;
    }
    return cursors;
  }

  static bool is_member(const std::vector<Key>& set, Key key) {
    return set.size() == 1 ? set[0] == key : std::binary_search(set.begin(), set.end(), key);
  }

  /// For a minimum or a maximum, NaN stands for a target with no vote yet.
  T no_votes() const { return layout_.adds ? T{0} : T{NAN}; }

  /// Adds the votes of `count` leaves. Each one's scores lie `stride` after the one's before.
  [[gnu::always_inline]] void count_votes(const uint32_t* cursors, int64_t count, T* scores,
                                          int64_t stride) const {
    const Node* nodes = layout_.nodes.data();
    const auto each_vote = [&](const auto& combine) {
      for (int64_t i = 0; i < count; ++i) {
        for (const auto* vote = &layout_.votes[nodes[cursors[i]].limit];; ++vote) {
          T& score = scores[i * stride + vote->target];
          score = combine(score, vote->weight);
          if (vote->is_last) break;
        }
      }
    };
    if (layout_.is_scalar) {
      for (int64_t i = 0; i < count; ++i) {
        scores[i * stride] += std::bit_cast<T>(nodes[cursors[i]].limit);
      }
    } else if (layout_.adds) {
      each_vote(std::plus<>());
    } else {
      const bool is_min = layout_.aggregate == ForestSpec::Aggregate::kMin;
      each_vote([is_min](T a, T b) { return is_min ? std::fmin(a, b) : std::fmax(a, b); });
    }
  }

  void finish(const ForestRows& rows, int64_t first, int64_t count, T* scores) const {
    const int64_t targets = layout_.targets;
    const std::span all(scores, count * targets);
    if (!layout_.adds)
      std::ranges::replace_if(
          all, [](T x) { return std::isnan(x); }, T{0});
    if (layout_.aggregate == ForestSpec::Aggregate::kAverage && !layout_.trees.empty()) {
      for (T& score : all) score /= static_cast<T>(layout_.trees.size());
    }
    for (int64_t row = 0; row < count && !layout_.base.empty(); ++row) {
      for (int64_t i = 0; i < targets; ++i) scores[row * targets + i] += layout_.base[i];
    }
    convert(dtype_of<T>(), scores, rows.score_dtype,
            rows.scores + first * targets * size_of(rows.score_dtype), count * targets);
  }

  void score_groups(const ForestRows& rows, int64_t begin, int64_t end) const {
    const int64_t width = keys_per_row();
    const int64_t targets = layout_.targets;
    const int64_t fitting = kKeyBlockBytes / ((width + targets) * static_cast<int64_t>(sizeof(T)));
    const int64_t block = std::min({round_up(fitting + 1, kLanes), kMaxKeyBlockRows, end - begin});
    std::vector<Key> keys(block * width);
    std::vector<T> scores(block * targets);
    for (int64_t first = begin; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      for (int64_t i = 0; i < count; ++i) {
        read_keys(rows, first + i, &keys[(i - i % kLanes) * width + i % kLanes], kLanes);
      }
      std::ranges::fill(scores, no_votes());
      for (const auto& tree : layout_.trees) {
        Cursors roots;
        roots.fill(tree.root);
        for (int64_t i = 0; i < count; i += kLanes) {
          const Cursors leaves = walk(
              roots, tree.depth,
              [group = &keys[i * width]](size_t offset, int lane) { return group[offset + lane]; });
          count_votes(leaves.data(), kLanes, &scores[i * targets], targets);
        }
      }
      finish(rows, first, count, scores.data());
    }
  }

  void score_row(const ForestRows& rows, int64_t row, Team& team) const {
    const int64_t trees = std::ssize(layout_.trees);
    const int64_t groups = ceil_div(trees, kLanes);
    std::vector<Key> keys(keys_per_row());
    read_keys(rows, row, keys.data(), 1);
    std::vector<uint32_t> leaves(groups * kLanes);
    const double cycles = row_cycles_ / static_cast<double>(std::max<int64_t>(groups, 1));
    team.for_ranges(groups, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kLanes; first < end * kLanes; first += kLanes) {
        Cursors roots;
        uint32_t depth = 0;
        for (int lane = 0; lane < kLanes; ++lane) {
          const auto& tree = layout_.trees[std::min(first + lane, trees - 1)];
          roots[lane] = tree.root;
          depth = std::max(depth, tree.depth);
        }
        const auto key_at = [all = keys.data()](size_t offset, int) {
          return all[offset / kLanes];
        };
        std::ranges::copy(walk(roots, depth, key_at), &leaves[first]);
      }
    });
    std::vector<T> scores(layout_.targets, no_votes());
    count_votes(leaves.data(), trees, scores.data(), 0);
    finish(rows, row, 1, scores.data());
  }

  Layout layout_;
  int64_t features_ = 0;
  double row_cycles_ = 0;
};

}  // namespace

std::unique_ptr<const Forest> Forest::make(const ForestSpec& spec, DType dtype) {
  return visit_float(dtype, [&]<class T>() -> std::unique_ptr<const Forest> {
    ForestLayout<T> layout(spec);
    if (layout.sets.empty()) return std::make_unique<LaidOutForest<T, false>>(std::move(layout));
    return std::make_unique<LaidOutForest<T, true>>(std::move(layout));
  });
}

}  // namespace onward::cpu
