// Matching subgraphs against patterns:
//
//   const Pattern x = Pattern::any();
//   if (const auto found = match(x * call("Sigmoid", {x}), value)) use(found[x]);
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "graph/graph.h"

namespace onward {

/// A part that appears twice in a pattern matches the same value both times. Commutative operators
/// match in either order. A one-element constant matches only where it leaves the rank of the
/// result as it is.
class Pattern {
 public:
  /// Matches a one-element constant equal to `number`, within the rounding that exporters apply.
  Pattern(double number);

  static Pattern any();
  static Pattern constant();
  /// Matches a constant with one element.
  static Pattern scalar();

  /// Matches the first output of an `op` node with just these inputs.
  friend Pattern call(std::string_view op, std::vector<Pattern> inputs);
  /// Matches the first of `options` that lets the whole pattern match.
  friend Pattern one_of(std::vector<Pattern> options);

  /// Matches what this pattern does, but only values that also pass `test`.
  Pattern where(std::function<bool(const Value&)> test) const;

 private:
  friend class Match;
  struct Term;

  explicit Pattern(Term term);

  std::shared_ptr<const Term> term_;
};

Pattern call(std::string_view op, std::vector<Pattern> inputs);
Pattern one_of(std::vector<Pattern> options);

inline Pattern operator+(const Pattern& a, const Pattern& b) { return call("Add", {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return call("Sub", {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return call("Mul", {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return call("Div", {a, b}); }

/// Matches x times `factor`, or x divided by its reciprocal.
inline Pattern scaled(const Pattern& x, double factor) {
  return one_of({x * factor, x / (1 / factor)});
}
/// Matches a times b times `factor`, in any order.
inline Pattern scaled_product(const Pattern& a, const Pattern& b, double factor) {
  return one_of({scaled(a * b, factor), scaled(a, factor) * b, a * scaled(b, factor)});
}

class Match {
 public:
  Match() = default;
  Match(const Pattern& pattern, Value* value);

  explicit operator bool() const { return found_; }
  /// Returns what a part of the pattern matched; null if it lay in an option that was not taken.
  Value* operator[](const Pattern& part) const;

 private:
  using Rest = FunctionRef<bool()>;

  bool match(const Pattern& pattern, Value* value, Rest rest);
  bool match_term(const Pattern::Term& term, Value* value, Rest rest);
  bool match_inputs(const Pattern::Term& term, const Values& inputs, size_t i, Rest rest);

  std::vector<std::pair<const Pattern::Term*, Value*>> bindings_;
  bool found_ = false;
};

inline Match match(const Pattern& pattern, Value* value) { return {pattern, value}; }

}  // namespace onward
