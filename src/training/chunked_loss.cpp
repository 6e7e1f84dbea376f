// A cross-entropy over a vocabulary, without the logits of a whole batch.

#include <unordered_map>
#include <unordered_set>

#include "ops/linear/projection.h"
#include "ops/quantized/block_quantization.h"
#include "ops/training/training.h"
#include "passes/queries.h"
#include "training/gradients/differentiate.h"
#include "training/passes.h"

namespace onward::training {
namespace {

/// With fewer classes, the logits are no larger than a model's other activations.
constexpr int64_t kLeastChunkedClasses = 4096;
/// A chunk has about this many logits, but enough rows to repay reading the weights.
constexpr int64_t kChunkLogits = int64_t{1} << 22;
constexpr int64_t kLeastChunkRows = 96;

bool is_row_product(const Node& node) {
  return node.is(ops::kMatMulNBits) || (node.is("MatMul") && node.input(1)->rank() == 2) ||
         (node.is(ops::kProject) && node.input(ops::kProjectChoices) == nullptr);
}

/// A Scorer is the nodes that make the logits, each row of which is from one row of the features.
class Scorer {
 public:
  /// Returns whether the logits are made in that way, and read by nothing but the loss.
  bool find(const Graph& graph, const Node& loss) {
    if (!add_wide(loss.input(0))) return false;
    for (const Node& node : graph.nodes()) {
      if (members_.contains(&node)) nodes_.push_back(&node);
    }
    return std::ranges::all_of(wide_, [&](const Value* value) {
      return !value->is_graph_output() && std::ranges::all_of(value->uses(), [&](const Use& use) {
        return use.node == &loss || use.node->is("Shape") || members_.contains(use.node);
      });
    });
  }

  /// These have a row for each label.
  const Values& features() const { return features_; }
  /// These are the same for all rows, and not constants.
  const Values& shared() const { return shared_; }

  /// Builds the logits in another graph, from stand-ins for the features and then the shared
  /// values.
  Value* copy(Builder& b, const Values& inputs) const {
    std::unordered_map<const Value*, Value*> copies;
    for (size_t i = 0; i < inputs.size(); ++i)
      copies[i < features_.size() ? features_[i] : shared_[i - features_.size()]] = inputs[i];
    for (const Node* node : nodes_) {
      Values own = node->inputs();
      for (Value*& x : own) {
        if (x != nullptr) x = copies.contains(x) ? copies.at(x) : b.constant(*x->constant());
      }
      copies[node->output()] = b.copy(*node, own).output();
    }
    return copies.at(wide_[0]);
  }

  /// Has whatever reads the shape of the logits read that of the features.
  void reroute_shapes(Graph& graph, int64_t classes) const {
    for (const Value* value : wide_) {
      for (const auto [node, input] : std::vector<Use>(value->uses())) {
        if (!node->is("Shape")) continue;
        Builder b(graph, node);
        const Expr whole = b.concat({b(features_[0]).dims(0, -1), b.ints({classes})});
        const int64_t end = node->has("end") ? node->integer("end") : INT64_MAX;
        graph.replace_uses(node->output(), whole.slice(0, node->integer("start"), end));
        graph.discard(*node);
      }
    }
  }

 private:
  static void add_once(Values& values, Value* value) {
    if (std::ranges::count(values, value) == 0) values.push_back(value);
  }

  bool add_wide(Value* value) {
    const Node* node = value->producer();
    if (node == nullptr ||
        (!is_row_product(*node) && !node->op().is(kElementwise) && !node->is("Identity")))
      return false;
    add_once(wide_, value);
    members_.insert(node);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      Value* x = node->input(i);
      if (x == nullptr) continue;
      if (is_row_product(*node) && i == 0) {
        if (x->rank() != value->rank()) return false;
        add_once(features_, x);
      } else if (is_row_product(*node) || x->rank() == 0 || x->rank() == 1) {
        add_shared(x);
      } else if (x->rank() != value->rank() || x->dim(-1) != value->dim(-1) || !add_wide(x)) {
        return false;
      }
    }
    return true;
  }

  /// A product takes in what is done to its weights, so that must stay beside it.
  void add_shared(Value* value) {
    const Node* node = value->producer();
    if (node != nullptr &&
        is_one_of(*node, {"Cast", "DequantizeLinear", "Identity", "Transpose"})) {
      members_.insert(node);
      for (Value* x : node->inputs()) {
        if (x != nullptr) add_shared(x);
      }
    } else if (value->constant() == nullptr) {
      add_once(shared_, value);
    }
  }

  Values wide_;
  Values features_;
  Values shared_;
  std::unordered_set<const Node*> members_;
  std::vector<const Node*> nodes_;
};

/// NonZero would do this, but GPUs have no kernel for it. The ignored rows all go to a spare place.
Expr labelled_rows(Expr labels) {
  Builder& b = labels.builder();
  const Expr is_kept = labels.with("GreaterOrEqual", b.integer(0));
  const Expr ones = is_kept.cast(DType::kInt64);
  const Expr places = b.where(is_kept, ones.with("CumSum", b.integer(0)), b.integer(0));
  const Expr rows = b.op("ScatterElements", {ops::positions(labels.dim(0) + 1), places,
                                             ops::positions(labels.dim(0))});
  return ops::slice_between(rows, 0, b.ints({1}), ones.then("ReduceSum") + 1);
}

/// Returns the sum of the rows' losses, and its gradient. Each large tensor can overwrite the one
/// before it, where differentiating the loss would keep several.
std::pair<Expr, Expr> loss_and_slopes(Expr logits, Expr labels, double smoothing) {
  Builder& b = logits.builder();
  const Expr logs = logits.then("LogSoftmax");
  Expr terms = b.op("GatherElements", {logs, labels}, {{"axis", 1}}) * (smoothing - 1);
  if (smoothing > 0) terms = terms - logs.reduce("ReduceMean", {1}) * smoothing;
  const Expr sum = terms.then("ReduceSum", {{"keepdims", 0}});
  Expr slopes = logs.then("Exp");
  if (smoothing > 0) slopes = slopes - slopes.like(smoothing) / logs.dim(1).cast(logs->dtype());
  const Expr shares = logs.like(smoothing - 1).with("Expand", labels.dims());
  return {sum,
          b.op("ScatterElements", {slopes, labels, shares}, {{"axis", 1}, {"reduction", "add"}})};
}

class ChunkedLoss {
 public:
  ChunkedLoss(const Scorer& scorer, const Node& loss, const Gradients& rules)
      : scorer_(scorer), loss_(loss), rules_(rules), inputs_(scorer.features()) {
    inputs_.insert(inputs_.end(), scorer.shared().begin(), scorer.shared().end());
  }

  /// Returns the sum of the losses. It has a gradient for the inputs that are among `varying`.
  Value* build(Builder& b, int64_t classes, const std::unordered_set<const Value*>& varying) {
    const Expr labels = b(loss_.input(1)).reshape({-1});
    const Expr rows = labelled_rows(labels);
    const auto chunks_of = [&](Expr size) { return (rows.dim(0) + size - 1) / size; };
    const Expr trips = chunks_of(b.integer(std::max(kChunkLogits / classes, kLeastChunkRows)));
    Values captures;
    Values carried = {b.scalar(loss_.output()->dtype(), 0)};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Expr x = is_feature(i) ? b(inputs_[i]).then("Flatten", {{"axis", -1}}) : b(inputs_[i]);
      captures.push_back(x);
      if (!varying.contains(inputs_[i])) continue;
      differentiated_.push_back(i);
      carried.push_back(x.like(0).with("Expand", x.dims()));
    }
    captures.insert(captures.end(), {labels, rows, chunks_of(trips.with("Max", b.integer(1)))});
    const Values results = ops::build_loop(
        b, trips, carried, captures,
        [&](Builder& inner, const auto&... given) { return add_chunk(inner, given...); });
    Expr total = b(results[0]).reshape({}).then(ops::kStopGradient);
    for (size_t k = 0; k < differentiated_.size(); ++k) {
      const Expr x = b(inputs_[differentiated_[k]]);
      total = b.op(ops::kKnownGradient, {total, x, b(results[k + 1]).reshape_to(x.dims())});
    }
    return total;
  }

 private:
  bool is_feature(size_t input) const { return input < scorer_.features().size(); }

  Values add_chunk(Builder& b, Expr trip, const Values& carried, const Values& captures) const {
    const Expr size = b(captures.back());
    const Expr rows =
        ops::slice_between(b(captures[inputs_.size() + 1]), 0, trip * size, (trip + 1) * size);
    Values inputs(captures.begin(), captures.begin() + std::ssize(inputs_));
    for (size_t i = 0; is_feature(i); ++i) inputs[i] = ops::gather(b(inputs[i]), rows);
    const Expr logits = b(scorer_.copy(b, inputs));
    const Expr labels = ops::gather(b(captures[inputs_.size()]), rows).unsqueeze({1});
    const auto [sum, slopes] = loss_and_slopes(logits, labels, loss_.real("smoothing"));
    Graph& graph = b.graph();
    // As outputs, these stay alive and follow their replacements.
    for (Value* each : Values{rows, sum, slopes}) graph.add_output(each);
    Values xs;
    for (const size_t i : differentiated_) xs.push_back(inputs[i]);
    const Values gradients = xs.empty() ? xs : differentiate(graph, {logits}, {slopes}, xs, rules_);

    Values results = {b(carried[0]) + b(graph.outputs()[2])};
    for (size_t k = 0; k < gradients.size(); ++k) {
      const Expr before = b(carried[k + 1]);
      results.push_back(
          gradients[k] == nullptr ? before
          : is_feature(differentiated_[k])
              ? b.op("ScatterND", {before, b(graph.outputs()[1]).unsqueeze({1}), gradients[k]})
              : before + b(gradients[k]));
    }
    graph.set_outputs({graph.outputs()[0]});
    return results;
  }

  const Scorer& scorer_;
  const Node& loss_;
  const Gradients& rules_;
  Values inputs_;
  /// Holds the numbers of the inputs that get a gradient.
  std::vector<size_t> differentiated_;
};

/// Returns the node that sums all of a cross-entropy's results, if that is all that reads them.
Node* sum_of_large_loss(const Node& loss) {
  const Value& logits = *loss.input(0);
  const Dim classes = logits.dim(-1);
  if (loss.input(2) != nullptr || logits.rank() < 2 || !classes.is_constant() ||
      classes.value() < kLeastChunkedClasses || !loss.output()->has_one_use() ||
      resolve_axis(loss.integer("axis"), logits.rank()) != logits.rank() - 1)
    return nullptr;
  Node* sum = loss.output()->uses()[0].node;
  return sum->is("ReduceSum") && sum->output()->rank() == 0 ? sum : nullptr;
}

}  // namespace

void chunk_cross_entropy(Graph& graph, const Values& weights, const Gradients& rules) {
  const auto loss = std::ranges::find_if(
      graph.nodes(), [](const Node& node) { return node.is(ops::kCrossEntropy); });
  Node* sum = loss != graph.nodes().end() ? sum_of_large_loss(*loss) : nullptr;
  Scorer scorer;
  if (sum == nullptr || !scorer.find(graph, *loss)) return;
  const int64_t classes = loss->input(0)->dim(-1).value();
  scorer.reroute_shapes(graph, classes);
  Builder b(graph, sum);
  graph.replace_uses(
      sum->output(),
      ChunkedLoss(scorer, *loss, rules).build(b, classes, dependents(graph, weights)));
  graph.erase(*sum, [](const Node&) {});
}

}  // namespace onward::training
