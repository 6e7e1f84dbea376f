#include "providers/cpu/compute/ml/forest_layout.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"

namespace onward::cpu {
namespace {

using Link = ForestSpec::Link;
using Test = ForestSpec::Test;

/// A Survey lists the branches that the roots reach, parents first, and the longest way down from
/// each.
struct Survey {
  Ints order;
  std::vector<uint32_t> depths;

  uint32_t depth_of(Link link) const { return link < 0 ? 0 : depths[link]; }
};

/// Keeps its own stack, since a tree may be as deep as the file is long.
Survey survey(const ForestSpec& spec) {
  Survey found{{}, std::vector<uint32_t>(spec.branches.size())};
  std::vector<bool> entered(spec.branches.size());
  Ints path;
  const auto enter = [&](Link link) {
    if (link < 0 || found.depths[link] > 0) return false;
    require(!entered[link], "expected trees, got a branch that leads back to itself");
    entered[link] = true;
    found.order.push_back(link);
    path.push_back(link);
    return true;
  };
  for (const Link root : spec.roots) {
    for (enter(root); !path.empty();) {
      const ForestSpec::Branch& branch = spec.branches[path.back()];
      if (enter(branch.if_true) || enter(branch.if_false)) continue;
      found.depths[path.back()] =
          1 + std::max(found.depth_of(branch.if_true), found.depth_of(branch.if_false));
      path.pop_back();
    }
  }
  return found;
}

template <class T>
class Encoder {
 public:
  using Layout = ForestLayout<T>;
  using Key = typename Layout::Key;
  using Node = typename Layout::Node;

  Encoder(const ForestSpec& spec, Layout& layout) : spec_(spec), layout_(layout) {}

  /// The roots come first, and then a pair of children for each branch. A node that several parents
  /// share is copied into each of their pairs, but its own children are not.
  void encode() {
    const Survey found = survey(spec_);
    const size_t count = spec_.roots.size() + 2 * found.order.size();
    require(count <= INT32_MAX, "expected at most {} nodes, got {}", INT32_MAX, count);
    leaves_.reserve(spec_.leaves.size());
    for (const auto& votes : spec_.leaves) leaves_.push_back(encode_leaf(votes));
    branches_.resize(spec_.branches.size());
    std::vector<Link> links = spec_.roots;
    links.reserve(count);
    for (const int64_t i : found.order) {
      const ForestSpec::Branch& branch = spec_.branches[i];
      branches_[i] = is_ordered(branch) ? ordered_test(branch) : set_test(branch);
      branches_[i].next = static_cast<uint32_t>(links.size());
      links.push_back(passes_low(branch) ? branch.if_true : branch.if_false);
      links.push_back(passes_low(branch) ? branch.if_false : branch.if_true);
    }
    layout_.nodes.reserve(count);
    for (uint32_t i = 0; i < count; ++i) {
      layout_.nodes.push_back(links[i] < 0 ? Node{leaves_[~links[i]], 0, i} : branches_[links[i]]);
    }
    layout_.trees.reserve(spec_.roots.size());
    for (uint32_t i = 0; i < spec_.roots.size(); ++i) {
      layout_.trees.push_back({i, found.depth_of(spec_.roots[i])});
    }
  }

 private:
  static bool is_ordered(const ForestSpec::Branch& branch) { return branch.test <= Test::kAbove; }
  /// Returns whether the first child is the true one. For a set, the second is that of its members.
  static bool passes_low(const ForestSpec::Branch& branch) {
    return branch.test <= Test::kBelow || branch.test == Test::kUnequal;
  }

  uint32_t column(int64_t feature, Key nan) {
    require(feature >= 0 && feature < INT32_MAX, "expected a feature's index, got {}", feature);
    const auto [it, added] = columns_.try_emplace({feature, nan}, columns_.size() + 1);
    if (added) layout_.columns.push_back({feature, nan});
    require(it->second < Layout::kSetFlag / Layout::kLanes, "the trees read too many features");
    return static_cast<uint32_t>(it->second) * Layout::kLanes;
  }

  Node ordered_test(const ForestSpec::Branch& branch) {
    const bool nan_is_low = branch.nan_passes == passes_low(branch);
    const uint32_t keys = column(branch.feature, nan_is_low ? Layout::kLowest : Layout::kHighest);
    // No number passes a test against NaN.
    if (std::isnan(branch.threshold)) {
      return {passes_low(branch) ? Layout::kLowest : Layout::kHighest - 1, keys, 0};
    }
    // This is the highest key that goes to the first child. Rounding the threshold must not move
    // it.
    const auto rounded = static_cast<T>(branch.threshold);
    const bool equal_is_low = branch.test == Test::kAtMost || branch.test == Test::kAbove;
    const bool is_low = equal_is_low ? rounded <= branch.threshold : rounded < branch.threshold;
    return {Layout::key_of(rounded, 0) - (is_low ? 0 : 1), keys, 0};
  }

  Node set_test(const ForestSpec::Branch& branch) {
    std::vector<Key>& set = layout_.sets.emplace_back();
    const auto add = [&](double member) {
      if (static_cast<T>(member) == member)
        set.push_back(Layout::key_of(static_cast<T>(member), 0));
    };
    if (branch.test != Test::kMember) add(branch.threshold);
    for (const double member : branch.members) add(member);
    // NaN is unequal to everything, whatever the rule for missing values.
    if (branch.nan_passes && branch.test != Test::kUnequal) set.push_back(Layout::kLowest);
    std::ranges::sort(set);
    return {static_cast<Key>(layout_.sets.size() - 1),
            column(branch.feature, Layout::kLowest) | Layout::kSetFlag, 0};
  }

  Key encode_leaf(const std::vector<ForestSpec::Vote>& given) {
    if (layout_.is_scalar) {
      T sum = 0;
      for (const auto& vote : given) sum += static_cast<T>(vote.weight);
      return std::bit_cast<Key>(sum);
    }
    auto& votes = layout_.votes;
    const size_t first = votes.size();
    require(first + given.size() < INT32_MAX, "expected fewer than {} weights", INT32_MAX);
    for (const auto& [target, weight] : given) {
      // Most leaves of a random forest are pure: all their weights but one are zero.
      if (weight == 0 && layout_.adds) continue;
      votes.push_back({static_cast<T>(weight), static_cast<uint32_t>(target), 0});
    }
    if (votes.size() == first) votes.push_back({layout_.adds ? T{0} : T{NAN}, 0, 0});
    votes.back().is_last = 1;
    return static_cast<Key>(first);
  }

  const ForestSpec& spec_;
  Layout& layout_;
  std::vector<Key> leaves_;
  std::vector<Node> branches_;
  std::map<std::pair<int64_t, Key>, size_t> columns_;
};

}  // namespace

template <class T>
ForestLayout<T>::ForestLayout(const ForestSpec& spec)
    : base(spec.base.begin(), spec.base.end()),
      targets(spec.targets),
      aggregate(spec.aggregate),
      adds(aggregate <= ForestSpec::Aggregate::kSum),
      is_scalar(adds && targets == 1) {
  Encoder<T>(spec, *this).encode();
}

template struct ForestLayout<float>;
template struct ForestLayout<double>;

}  // namespace onward::cpu
