// Reads and checks both of ONNX's spellings of a tree ensemble.

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "base/hash.h"
#include "ops/ml/ml.h"
#include "providers/cpu/compute/ml/forest.h"
#include "providers/cpu/kernels/class_kernel.h"

namespace onward::cpu {
namespace {

constexpr const char* kTreeEnsemble = "ai.onnx.ml.TreeEnsemble";

using Link = ForestSpec::Link;
using Test = ForestSpec::Test;

void require_length(std::string_view name, size_t length, size_t expected) {
  require(length == expected, "expected '{}' to have {} entries, got {}", name, expected, length);
}

const Ints& list(const Node& node, std::string_view name, size_t length) {
  require_length(name, node.ints(name).size(), length);
  return node.ints(name);
}

Ints nan_rules(const Node& node, size_t length) {
  constexpr std::string_view kName = "nodes_missing_value_tracks_true";
  return node.ints(kName).empty() ? Ints(length) : list(node, kName, length);
}

int64_t checked_index(int64_t index, int64_t count, std::string_view what) {
  require(index >= 0 && index < count, "expected {} to be from 0 to {}, got {}", what, count - 1,
          index);
  return index;
}

Test test_named(std::string_view mode) {
  constexpr std::array<std::string_view, 6> kNames = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* it = std::ranges::find(kNames, mode);
  require(it != kNames.end(), "expected a node's mode to be LEAF or one of {}, got '{}'",
          join({kNames.begin(), kNames.end()}), mode);
  return static_cast<Test>(it - kNames.begin());
}

/// TreeEnsembleRegressor lists branches and leaves together, and names each by its tree's id and
/// its own. A tree's first node is its root.
class RegressorReader {
 public:
  explicit RegressorReader(const Node& node)
      : node_(node),
        modes_(node.strings("nodes_modes")),
        trees_(list(node, "nodes_treeids", modes_.size())) {}

  ForestSpec read() {
    spec_.targets = node_.integer("n_targets");
    spec_.aggregate = static_cast<ForestSpec::Aggregate>(
        node_.choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}));
    spec_.base = ops::reals_of(node_, "base_values");
    if (!spec_.base.empty()) require_length("base_values", spec_.base.size(), spec_.targets);
    number_nodes();
    read_branches();
    read_votes();
    return std::move(spec_);
  }

 private:
  using Name = std::pair<int64_t, int64_t>;
  struct Hash {
    size_t operator()(const Name& name) const { return mix(mix(1, name.first), name.second); }
  };

  void number_nodes() {
    const Ints& ids = list(node_, "nodes_nodeids", modes_.size());
    std::unordered_set<int64_t> rooted;
    links_.reserve(ids.size());
    int64_t branches = 0;
    int64_t leaves = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      const Link link = modes_[i] == "LEAF" ? ~leaves++ : branches++;
      require(links_.emplace(Name(trees_[i], ids[i]), link).second, "tree {} lists node {} twice",
              trees_[i], ids[i]);
      if (rooted.insert(trees_[i]).second) spec_.roots.push_back(link);
    }
    spec_.branches.reserve(branches);
    spec_.leaves.resize(leaves);
  }

  Link find(int64_t tree, int64_t id) const {
    const auto it = links_.find({tree, id});
    require(it != links_.end(), "tree {} has no node {}", tree, id);
    return it->second;
  }

  void read_branches() {
    const size_t count = modes_.size();
    const Ints& features = list(node_, "nodes_featureids", count);
    const Ints& if_true = list(node_, "nodes_truenodeids", count);
    const Ints& if_false = list(node_, "nodes_falsenodeids", count);
    const Ints nan_passes = nan_rules(node_, count);
    const std::vector<double> thresholds = ops::reals_of(node_, "nodes_values");
    require_length("nodes_values", thresholds.size(), count);
    for (size_t i = 0; i < count; ++i) {
      if (modes_[i] == "LEAF") continue;
      spec_.branches.push_back({test_named(modes_[i]), nan_passes[i] != 0, features[i],
                                thresholds[i], find(trees_[i], if_true[i]),
                                find(trees_[i], if_false[i])});
    }
  }

  void read_votes() {
    const std::vector<double> weights = ops::reals_of(node_, "target_weights");
    const Ints& trees = list(node_, "target_treeids", weights.size());
    const Ints& ids = list(node_, "target_nodeids", weights.size());
    const Ints& targets = list(node_, "target_ids", weights.size());
    for (size_t i = 0; i < weights.size(); ++i) {
      const int64_t target = checked_index(targets[i], spec_.targets, "a target or class");
      // Old exporters also gave weights to branches, where they mean nothing.
      const Link link = find(trees[i], ids[i]);
      if (link < 0) spec_.leaves[~link].push_back({target, weights[i]});
    }
  }

  const Node& node_;
  const Strings& modes_;
  const Ints& trees_;
  std::unordered_map<Name, Link, Hash> links_;
  ForestSpec spec_;
};

/// Each membership test takes the next run of values, up to a NaN.
void read_members(const Node& node, ForestSpec& spec) {
  std::vector<double> values;
  if (node.has("membership_values")) values = node.tensor("membership_values").to_doubles();
  auto next = values.begin();
  for (ForestSpec::Branch& branch : spec.branches) {
    if (branch.test != Test::kMember) continue;
    require(next != values.end(), "expected 'membership_values' to have a set for each test");
    const auto end = std::find_if(next, values.end(), [](double x) { return std::isnan(x); });
    branch.members.assign(next, end);
    next = end == values.end() ? end : end + 1;
  }
}

void read_branches(const Node& node, ForestSpec& spec) {
  const Ints modes = node.tensor("nodes_modes").to_ints();
  const int64_t count = std::ssize(modes);
  const std::vector<double> thresholds = node.tensor("nodes_splits").to_doubles();
  require_length("nodes_splits", thresholds.size(), count);
  const Ints& features = list(node, "nodes_featureids", count);
  const Ints nan_passes = nan_rules(node, count);
  const auto links = [&](std::string_view ids_name, std::string_view leaves_name) {
    Ints ids = list(node, ids_name, count);
    const Ints& is_leaf = list(node, leaves_name, count);
    for (int64_t i = 0; i < count; ++i) {
      ids[i] = is_leaf[i] != 0 ? ~checked_index(ids[i], std::ssize(spec.leaves), "a leaf's index")
                               : checked_index(ids[i], count, "a node's index");
    }
    return ids;
  };
  const Ints if_true = links("nodes_truenodeids", "nodes_trueleafs");
  const Ints if_false = links("nodes_falsenodeids", "nodes_falseleafs");
  spec.branches.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto test = static_cast<Test>(checked_index(modes[i], 7, "a node's mode"));
    spec.branches.push_back(
        {test, nan_passes[i] != 0, features[i], thresholds[i], if_true[i], if_false[i]});
  }
}

/// TreeEnsemble lists branches and leaves apart, and names each by its position.
ForestSpec read_ensemble(const Node& node) {
  ForestSpec spec;
  spec.targets = node.integer("n_targets");
  spec.aggregate = static_cast<ForestSpec::Aggregate>(
      checked_index(node.integer("aggregate_function"), 4, "'aggregate_function'"));
  const std::vector<double> weights = node.tensor("leaf_weights").to_doubles();
  const Ints& targets = list(node, "leaf_targetids", weights.size());
  spec.leaves.resize(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    spec.leaves[i] = {{checked_index(targets[i], spec.targets, "a target"), weights[i]}};
  }
  read_branches(node, spec);
  read_members(node, spec);
  spec.roots = node.ints("tree_roots");
  for (const Link root : spec.roots) checked_index(root, std::ssize(spec.branches), "a root");
  return spec;
}

class Trees {
 public:
  /// Integer features are compared as float32, as in onnxruntime.
  explicit Trees(const Node& node)
      : forest_(Forest::make(
            node.is(kTreeEnsemble) ? read_ensemble(node) : RegressorReader(node).read(),
            node.input(0)->dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32)) {}

  Launch prepare(Setup& s) const {
    const int64_t width = s.shape().back();
    require(width >= forest_->features(), "expected rows of at least {} features, got shape {}",
            forest_->features(), s.shape());
    return [this, width, rows = s.out_shape()[0], from = s.dtype(),
            to = s.out_dtype()](const Call& call) {
      forest_->score({rows, width, from, call.in(0), to, call.out()}, call.team());
    };
  }

 private:
  std::unique_ptr<const Forest> forest_;
};

bool accepts(const Node& node) {
  const DType dtype = node.input(0)->dtype();
  if (!native_floats(node) && dtype != DType::kInt32 && dtype != DType::kInt64) return false;
  return node.is(kTreeEnsemble) ? node.integer("post_transform") == 0
                                : node.string("post_transform") == "NONE";
}

}  // namespace

void add_trees(KernelTable& table) {
  table.add_factory(kTreeEnsemble, accepts, kernel_of<Trees>);
  table.add_factory("ai.onnx.ml.TreeEnsembleRegressor", accepts, kernel_of<Trees>);
}

}  // namespace onward::cpu
