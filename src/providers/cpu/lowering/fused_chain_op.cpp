#include "providers/cpu/lowering/fused_chain_op.h"

#include "graph/inference.h"

namespace onward::cpu {
namespace {

void fused_chain_types(Inference& c) {
  const Term last = terms_of(c.node).back();
  const DType codes = last.code != 0 ? DType::kInt8 : DType::kUInt8;
  c.out().type.dtype = last.kind == Term::Kind::kEncode   ? codes
                       : last.kind == Term::Kind::kNarrow ? DType::kFloat16
                                                          : DType::kFloat32;
}

void fused_chain_shapes(Inference& c) {
  std::vector<Dims> shapes;
  for (const Term& term : terms_of(c.node)) {
    Dims shape = term.kind == Term::Kind::kInput ? c.shape(term.code) : Dims();
    for (const int i : term.operands) shape = broadcast(shape, shapes[i]);
    if (term.reduces()) shape.back() = 1;
    shapes.push_back(std::move(shape));
  }
  c.set_shape(shapes.back());
}

}  // namespace

void define_fused_chain(OpRegistry& ops) {
  ops.add({.name = kFusedChain,
           .signature = "*... -> *",
           .attributes = {"terms", "numbers"},
           .types = fused_chain_types,
           .shapes = fused_chain_shapes});
}

// Each term is its kind, its code, how many operands it has and those, and two numbers.

Attributes fused_chain_attributes(const std::vector<Term>& terms) {
  Ints words;
  Floats numbers;
  for (const Term& term : terms) {
    words.insert(words.end(),
                 {static_cast<int64_t>(term.kind), term.code, std::ssize(term.operands)});
    words.insert(words.end(), term.operands.begin(), term.operands.end());
    numbers.insert(numbers.end(), {term.a, term.b});
  }
  return {{"terms", words}, {"numbers", numbers}};
}

std::vector<Term> terms_of(const Node& fused_chain) {
  std::vector<Term> terms;
  const Floats& numbers = fused_chain.floats("numbers");
  auto word = fused_chain.ints("terms").begin();
  for (size_t i = 0; i < numbers.size(); i += 2, word += 3 + word[2]) {
    terms.push_back({static_cast<Term::Kind>(word[0]),
                     static_cast<int>(word[1]),
                     numbers[i],
                     numbers[i + 1],
                     {word + 3, word + 3 + word[2]}});
  }
  return terms;
}

}  // namespace onward::cpu
