// Gathering what is left of the elementwise nodes into Formula nodes.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ops/geometry.h"
#include "ops/quantization.h"
#include "passes/queries.h"
#include "providers/cpu/lowering/formula_op.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

using enum Term::Kind;
using simd::Operator;

/// What a node adds to a formula: a term, and the values that are its operands.
struct Part {
  Term term;
  Values operands;
};

Term coded(Term::Kind kind, const simd::ByteCoding& coding) {
  return {kind, coding.is_signed ? 1 : 0, coding.scale, coding.zero};
}

std::optional<Part> float_part(const Node& node) {
  struct Binary {
    Operator op;
    bool swaps = false;
  };
  using enum Operator;
  static const std::map<std::string_view, Binary> binaries = {
      {"Add", {kAdd}},
      {"Sub", {kSub}},
      {"Mul", {kMul}},
      {"Div", {kDiv}},
      {"Max", {kMax}},
      {"Min", {kMin}},
      {"Less", {kLess}},
      {"LessOrEqual", {kLessOrEqual}},
      {"Equal", {kEqual}},
      {"Greater", {kLess, true}},
      {"GreaterOrEqual", {kLessOrEqual, true}}};
  static const std::map<std::string_view, Operator> reductions = {
      {"ReduceSum", kAdd}, {"ReduceMean", kAdd}, {"ReduceMax", kMax}, {"ReduceMin", kMin}};
  Value* x = node.input(0);
  if (const auto f = as_activation(node))
    return Part{{kUnary, static_cast<int>(f->function), f->a, f->b}, {x}};
  if (const auto it = binaries.find(node.op().name);
      it != binaries.end() && node.inputs().size() == 2) {
    return Part{{kBinary, static_cast<int>(it->second.op)},
                it->second.swaps ? Values{node.input(1), x} : node.inputs()};
  }
  if (const auto it = reductions.find(node.op().name);
      it != reductions.end() && node.flag("keepdims") && x->rank() > 0 &&
      ops::reduced_axes(node) == Ints{x->rank() - 1}) {
    return Part{{node.is("ReduceMean") ? kMean : kReduce, static_cast<int>(it->second)}, {x}};
  }
  return std::nullopt;
}

std::optional<Part> part_of(const Node& node) {
  if (node.outputs().size() != 1 || node.input(0) == nullptr || node.output()->rank() < 1)
    return std::nullopt;
  Value* x = node.input(0);
  if (const simd::ByteCoding coding = constant_coding(node)) {
    return Part{coded(node.is("QuantizeLinear") ? kEncode : kDecode, coding), {x}};
  }
  if (x->dtype() == DType::kFloat32) return float_part(node);
  if (node.output()->dtype() != DType::kFloat32) return std::nullopt;
  if (node.is("Where")) return Part{{kSelect}, node.inputs()};
  if (node.is("Cast") && x->dtype() == DType::kBool) return Part{{kUnary}, {x}};
  if (node.is("Cast") && ops::is_byte_integer(x->dtype())) {
    return Part{coded(kDecode, {1, 0, x->dtype() == DType::kInt8}), {x}};
  }
  return std::nullopt;
}

bool is_number(const Value& value) {
  return value.rank() == 0 && value.dtype() == DType::kFloat32 && value.constant() != nullptr;
}

/// Whether `part` is likely to have as many rows as `whole`. If it had fewer, a formula would
/// compute each of them again and again.
bool has_same_rows(const Value& part, const Value& whole) {
  return part.rank() == whole.rank() &&
         std::equal(part.shape().begin(), part.shape().end() - 1, whole.shape().begin(),
                    [](const Dim& a, const Dim& b) { return (a == 1) == (b == 1); });
}

using Places = std::unordered_map<const Node*, size_t>;

/// A node, and those before it that nothing else needs.
class Group {
 public:
  Group(Node& root, Part part, const Places& places) : root_(root), places_(places) {
    add(root, std::move(part));
    // The latest goes first, so that all of a node's readers have had their turn before it.
    while (!candidates_.empty()) {
      Node& node = *candidates_.extract(std::prev(candidates_.end())).mapped();
      if (auto next = part_of(node); next && can_take(node, *next)) add(node, std::move(*next));
    }
  }

  /// Alone, a node gains only if it broadcasts, since its own kernel goes row by row.
  bool is_worth_fusing() const {
    const auto is_simple = [&](const Value* x) {
      return ops::has_one_element(*x) || is_likely_same_shape(*x, *root_.output());
    };
    const Part& last = parts_.rbegin()->second.second;
    return !inputs_.empty() &&
           (parts_.size() > 1 ||
            (last.term.kind == kBinary && !std::ranges::all_of(last.operands, is_simple)));
  }

  Value* build(Builder& b) const {
    std::vector<Term> terms;
    std::map<const Value*, int> known;
    const auto emit = [&](Term term) {
      terms.push_back(std::move(term));
      return static_cast<int>(terms.size()) - 1;
    };
    for (size_t i = 0; i < inputs_.size(); ++i) {
      int term = emit({kInput, static_cast<int>(i)});
      if (inputs_[i]->dtype() == DType::kBool) term = emit({kDecode, 0, 1, 0, {term}});
      known[inputs_[i]] = term;
    }
    for (const auto& [place, entry] : parts_) {
      Term term = entry.second.term;
      for (const Value* x : entry.second.operands) {
        term.operands.push_back(is_number(*x) ? emit({kNumber, 0, static_cast<float>(*x->scalar())})
                                              : known.at(x));
      }
      known[entry.first->output()] = emit(std::move(term));
    }
    return b.op(kFormula, inputs_, formula_attributes(terms));
  }

 private:
  /// Each input takes two terms at most, and each part three.
  static constexpr size_t kMaxParts = (Formula::kMaxTerms - 2 * Formula::kMaxInputs) / 3;

  Values inputs_with(const Node& node, const Part& part) const {
    Values inputs = inputs_;
    std::erase(inputs, node.output());
    for (Value* x : part.operands) {
      if (!is_number(*x) && std::ranges::count(inputs, x) == 0) inputs.push_back(x);
    }
    return inputs;
  }

  bool can_take(const Node& node, const Part& part) const {
    const Value& y = *node.output();
    const auto is_inside = [&](const Use& use) {
      const auto place = places_.find(use.node);
      return place != places_.end() && parts_.contains(place->second);
    };
    return node.provider == root_.provider && parts_.size() < kMaxParts && !y.is_graph_output() &&
           std::ranges::all_of(y.uses(), is_inside) && has_same_rows(y, *root_.output()) &&
           inputs_with(node, part).size() <= Formula::kMaxInputs;
  }

  void add(Node& node, Part part) {
    inputs_ = inputs_with(node, part);
    for (const Value* x : part.operands) {
      if (x->producer() != nullptr) candidates_.emplace(places_.at(x->producer()), x->producer());
    }
    parts_.emplace(places_.at(&node), std::pair(&node, std::move(part)));
  }

  Node& root_;
  const Places& places_;
  std::map<size_t, std::pair<const Node*, Part>> parts_;
  std::map<size_t, Node*> candidates_;
  Values inputs_;
};

}  // namespace

void gather_formulas(Graph& graph, int provider) {
  Places places;
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    places[&node] = nodes.size();
    nodes.push_back(&node);
  }
  for (size_t i = nodes.size(); i-- > 0;) {
    Node* root = nodes[i];
    auto part = root != nullptr && root->provider == provider ? part_of(*root) : std::nullopt;
    if (!part || root->output()->dtype() == DType::kBool) continue;
    const Group group(*root, std::move(*part), places);
    if (!group.is_worth_fusing()) continue;
    Builder b(graph, root);
    graph.replace_uses(root->output(), group.build(b));
    graph.erase(*root,
                [&](const Node& erased) { nodes[places.extract(&erased).mapped()] = nullptr; });
  }
}

}  // namespace onward::cpu
