// Gathering what is left of the elementwise nodes into FusedChain nodes.

#include <algorithm>
#include <map>

#include "ops/geometry.h"
#include "ops/quantized/quantization.h"
#include "passes/chains.h"
#include "passes/queries.h"
#include "providers/cpu/lowering/fused_chain_op.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

using enum Term::Kind;
using simd::Operator;

/// A NodeTerm is what a node adds to a fused chain: a term, and the values that are its operands.
struct NodeTerm {
  Term term;
  Values operands;
};

Term coded(Term::Kind kind, const simd::ByteCoding& coding) {
  return {kind, coding.is_signed ? 1 : 0, coding.scale, coding.zero};
}

std::optional<NodeTerm> float_part(const Node& node) {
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
      {"PRelu", {kSlope}},
      {"Less", {kLess}},
      {"LessOrEqual", {kLessOrEqual}},
      {"Equal", {kEqual}},
      {"Greater", {kLess, true}},
      {"GreaterOrEqual", {kLessOrEqual, true}}};
  static const std::map<std::string_view, Operator> reductions = {
      {"ReduceSum", kAdd}, {"ReduceMean", kAdd}, {"ReduceMax", kMax}, {"ReduceMin", kMin}};
  Value* x = node.input(0);
  if (const auto f = as_activation(node))
    return NodeTerm{{kUnary, static_cast<int>(f->function), f->a, f->b}, {x}};
  if (const auto it = binaries.find(node.op().name);
      it != binaries.end() && node.inputs().size() == 2) {
    return NodeTerm{{kBinary, static_cast<int>(it->second.op)},
                    it->second.swaps ? Values{node.input(1), x} : node.inputs()};
  }
  if (const auto it = reductions.find(node.op().name);
      it != reductions.end() && node.flag("keepdims") && x->rank() > 0 &&
      ops::reduced_axes(node) == Ints{x->rank() - 1}) {
    return NodeTerm{{node.is("ReduceMean") ? kMean : kReduce, static_cast<int>(it->second)}, {x}};
  }
  return std::nullopt;
}

std::optional<NodeTerm> part_of(const Node& node) {
  if (node.outputs().size() != 1 || node.input(0) == nullptr || node.output()->rank() < 1)
    return std::nullopt;
  Value* x = node.input(0);
  if (const simd::ByteCoding coding = constant_coding(node)) {
    return NodeTerm{coded(node.is("QuantizeLinear") ? kEncode : kDecode, coding), {x}};
  }
  if (node.is("Cast") && x->dtype() == DType::kFloat32 && node.output()->dtype() == DType::kFloat16)
    return NodeTerm{{kNarrow}, {x}};
  if (x->dtype() == DType::kFloat32) return float_part(node);
  if (node.output()->dtype() != DType::kFloat32) return std::nullopt;
  if (node.is("Where")) return NodeTerm{{kSelect}, node.inputs()};
  if (node.is("Cast") && x->dtype() == DType::kFloat16) return NodeTerm{{kWiden}, {x}};
  if (node.is("Cast") && x->dtype() == DType::kBool) return NodeTerm{{kUnary}, {x}};
  if (node.is("Cast") && ops::is_byte_integer(x->dtype())) {
    return NodeTerm{coded(kDecode, {1, 0, x->dtype() == DType::kInt8}), {x}};
  }
  return std::nullopt;
}

bool is_number(const Value& value) {
  return value.rank() == 0 && value.dtype() == DType::kFloat32 && value.constant() != nullptr;
}

/// Returns whether `part` is likely to have as many rows as `whole`. If it had fewer, a fused chain
/// would compute each of them again and again.
bool has_same_rows(const Value& part, const Value& whole) {
  return part.rank() == whole.rank() &&
         std::equal(part.shape().begin(), part.shape().end() - 1, whole.shape().begin(),
                    [](const Dim& a, const Dim& b) { return (a == 1) == (b == 1); });
}

std::optional<Values> chain_operands(const Node& node) {
  auto part = part_of(node);
  if (!part) return std::nullopt;
  std::erase_if(part->operands, [](const Value* x) { return is_number(*x); });
  return std::move(part->operands);
}

/// Alone, a node gains only if it broadcasts, since its own kernel goes row by row.
bool is_worth_fusing(const Chain& chain) {
  const Value& result = *chain.nodes.back()->output();
  const auto is_simple = [&](const Value* x) {
    return ops::has_one_element(*x) || is_likely_same_shape(*x, result);
  };
  const NodeTerm last = part_of(*chain.nodes.back()).value();
  return !chain.inputs.empty() && result.dtype() != DType::kBool &&
         (chain.nodes.size() > 1 ||
          (last.term.kind == kBinary && !std::ranges::all_of(last.operands, is_simple)));
}

Value* build_fused_chain(Builder& b, const Chain& chain) {
  if (!is_worth_fusing(chain)) return nullptr;
  std::vector<Term> terms;
  std::map<const Value*, int> known;
  const auto emit = [&](Term term) {
    terms.push_back(std::move(term));
    return static_cast<int>(terms.size()) - 1;
  };
  for (size_t i = 0; i < chain.inputs.size(); ++i) {
    int term = emit({kInput, static_cast<int>(i)});
    if (chain.inputs[i]->dtype() == DType::kBool) term = emit({kDecode, 0, 1, 0, {term}});
    known[chain.inputs[i]] = term;
  }
  for (const Node* node : chain.nodes) {
    auto [term, operands] = part_of(*node).value();
    for (const Value* x : operands) {
      term.operands.push_back(is_number(*x) ? emit({kNumber, 0, static_cast<float>(*x->scalar())})
                                            : known.at(x));
    }
    known[node->output()] = emit(std::move(term));
  }
  return b.op(kFusedChain, chain.inputs, fused_chain_attributes(terms));
}

}  // namespace

void fuse_elementwise_chains(Graph& graph, int provider) {
  // Each input takes two terms at most, and each node three.
  constexpr size_t kMaxNodes = (FusedChain::kMaxTerms - 2 * FusedChain::kMaxInputs) / 3;
  gather_chains(
      graph, provider,
      {chain_operands, has_same_rows, kMaxNodes, FusedChain::kMaxInputs, build_fused_chain});
}

}  // namespace onward::cpu
