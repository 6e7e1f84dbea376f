#include "graph/pattern.h"

#include <algorithm>
#include <cmath>

namespace onward {

struct Pattern::Term {
  enum class Form : uint8_t { kLeaf, kScalar, kCall, kOneOf };

  Form form = Form::kLeaf;
  std::string_view op = {};
  std::vector<Pattern> parts = {};
  std::function<bool(const Value&)> test = {};
};

namespace {

bool is_about(const Value& value, double number) {
  const std::optional<double> given = value.scalar();
  if (!given) return false;
  // Numbers that every format holds exactly must be exact. Others are written with as few as six
  // digits, and then rounded to the type.
  if (number * 2 == std::round(number * 2)) return *given == number;
  const double rounded = Tensor::scalar(number).cast(value.dtype()).to_double();
  return (is_float(value.dtype()) && *given == rounded) ||
         std::abs(*given - number) <= 2e-6 * std::abs(number);
}

/// Returns whether broadcasting `scalar` into `node` could give its result more axes.
bool adds_rank(const Node& node, const Value& scalar) {
  if (!node.op().is(kElementwise) || scalar.rank() == 0) return false;
  return std::ranges::none_of(node.inputs(), [&](const Value* other) {
    return other != nullptr && !other->scalar() && other->rank() >= scalar.rank();
  });
}

}  // namespace

Pattern::Pattern(Term term) : term_(std::make_shared<Term>(std::move(term))) {}

Pattern::Pattern(double number)
    : Pattern(Term{.form = Term::Form::kScalar,
                   .test = [number](const Value& value) { return is_about(value, number); }}) {}

Pattern Pattern::any() { return Pattern(Term{}); }

Pattern Pattern::constant() {
  return Pattern(Term{.test = [](const Value& value) { return value.constant() != nullptr; }});
}

Pattern Pattern::scalar() {
  return Pattern(Term{.form = Term::Form::kScalar,
                      .test = [](const Value& value) { return value.scalar().has_value(); }});
}

Pattern call(std::string_view op, std::vector<Pattern> inputs) {
  return Pattern(Pattern::Term{Pattern::Term::Form::kCall, op, std::move(inputs)});
}

Pattern one_of(std::vector<Pattern> options) {
  return Pattern(Pattern::Term{Pattern::Term::Form::kOneOf, {}, std::move(options)});
}

Pattern Pattern::where(std::function<bool(const Value&)> test) const {
  Term term = *term_;
  term.test = [first = term.test, second = std::move(test)](const Value& value) {
    return (!first || first(value)) && second(value);
  };
  return Pattern(std::move(term));
}

Match::Match(const Pattern& pattern, Value* value)
    : found_(match(pattern, value, [] { return true; })) {}

Value* Match::operator[](const Pattern& part) const {
  for (const auto& [term, value] : bindings_) {
    if (term == part.term_.get()) return value;
  }
  return nullptr;
}

// Each step calls `rest` to match what remains of the pattern, so a choice that fails further on is
// undone and the next one tried.
bool Match::match(const Pattern& pattern, Value* value, Rest rest) {
  if (value == nullptr) return false;
  if (const Value* bound = (*this)[pattern]) return bound == value && rest();
  bindings_.emplace_back(pattern.term_.get(), value);
  if (match_term(*pattern.term_, value, rest)) return true;
  bindings_.pop_back();
  return false;
}

bool Match::match_term(const Pattern::Term& term, Value* value, Rest rest) {
  using Form = Pattern::Term::Form;
  const auto finish = [&] { return (!term.test || term.test(*value)) && rest(); };
  if (term.form == Form::kOneOf) {
    return std::ranges::any_of(term.parts,
                               [&](const Pattern& option) { return match(option, value, finish); });
  }
  if (term.form != Form::kCall) return finish();
  const Node* node = value->produced_by(term.op);
  if (node == nullptr || node->inputs().size() != term.parts.size()) return false;
  const auto inputs_match = [&](const Values& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_scalar = term.parts[i].term_->form == Form::kScalar && inputs[i] != nullptr;
      if (is_scalar && adds_rank(*node, *inputs[i])) return false;
    }
    return match_inputs(term, inputs, 0, finish);
  };
  return inputs_match(node->inputs()) || (node->op().is(kCommutative) && term.parts.size() == 2 &&
                                          inputs_match({node->input(1), node->input(0)}));
}

bool Match::match_inputs(const Pattern::Term& term, const Values& inputs, size_t i, Rest rest) {
  if (i == inputs.size()) return rest();
  return match(term.parts[i], inputs[i], [&] { return match_inputs(term, inputs, i + 1, rest); });
}

}  // namespace onward
