#include "graph/dim.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/hash.h"

namespace onward {
namespace {

/// Beyond this many terms, factors or broadcast operands, an expression becomes an unknown.
constexpr size_t kMaxParts = 16;

struct Unknown {
  uint64_t id;
  bool nonnegative;
  /// For a broadcast, this holds its operands' hashes in order, so that broadcasting one again
  /// changes nothing.
  std::vector<uint64_t> operands;
};
using Factor = std::shared_ptr<const Unknown>;

bool precedes(const Factor& a, const Factor& b) { return a->id < b->id; }

struct Term {
  int64_t coefficient;
  std::vector<Factor> factors;  ///< They are sorted by id.
};

bool term_precedes(const Term& a, const Term& b) {
  return std::ranges::lexicographical_compare(a.factors, b.factors, precedes);
}

enum class Function : uint8_t { kFresh, kQuotient, kMin, kMax, kNonzeroOr, kBroadcast };

}  // namespace

struct Dim::Polynomial {
  std::vector<Term> terms;
  uint64_t hash;
};

struct DimAlgebra {
  static std::vector<Term> terms(const Dim& dim) {
    return dim.is_constant() ? std::vector<Term>{{dim.value_, {}}} : dim.polynomial_->terms;
  }

  static Dim from_terms(std::vector<Term> terms) {
    std::ranges::sort(terms, term_precedes);
    std::vector<Term> merged;
    for (Term& term : terms) {
      if (term.factors.size() > kMaxParts) return any_integer();
      if (merged.empty() || term_precedes(merged.back(), term)) {
        merged.push_back(std::move(term));
      } else if (int64_t& sum = merged.back().coefficient;
                 __builtin_add_overflow(sum, term.coefficient, &sum)) {
        return any_integer();
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    if (merged.empty()) return 0;
    if (merged.size() == 1 && merged[0].factors.empty()) return merged[0].coefficient;
    if (merged.size() > kMaxParts) return any_integer();

    uint64_t hash = 0;
    for (const Term& term : merged) {
      hash = mix(mix(hash, term.coefficient), term.factors.size());
      for (const Factor& factor : term.factors) hash = mix(hash, factor->id);
    }
    Dim dim;
    dim.polynomial_ = std::make_shared<Dim::Polynomial>(Dim::Polynomial{std::move(merged), hash});
    return dim;
  }

  static Dim from_unknown(Unknown unknown) {
    return from_terms({{1, {std::make_shared<Unknown>(std::move(unknown))}}});
  }

  static Dim apply(Function function, uint64_t a, uint64_t b, bool nonnegative) {
    return from_unknown({mix(mix(static_cast<uint64_t>(function), a), b), nonnegative, {}});
  }

  static Dim fresh(bool nonnegative) {
    static std::atomic<uint64_t> count = 0;
    return apply(Function::kFresh, ++count, 0, nonnegative);
  }
  static Dim any_integer() { return fresh(false); }

  static std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
    if (a == b) return 1;
    const std::vector<Term> divisor = terms(b);
    if (divisor.size() != 1 || divisor[0].coefficient <= 0) return std::nullopt;
    std::vector<Term> quotient;
    for (const Term& term : terms(a)) {
      if (term.coefficient % divisor[0].coefficient != 0 ||
          !std::ranges::includes(term.factors, divisor[0].factors, precedes)) {
        return std::nullopt;
      }
      quotient.push_back({term.coefficient / divisor[0].coefficient, {}});
      std::ranges::set_difference(term.factors, divisor[0].factors,
                                  std::back_inserter(quotient.back().factors), precedes);
    }
    return from_terms(std::move(quotient));
  }

  static std::vector<uint64_t> broadcast_operands(const Dim& dim) {
    const auto& terms = dim.polynomial_->terms;
    const bool bare =
        terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
    if (bare && !terms[0].factors[0]->operands.empty()) return terms[0].factors[0]->operands;
    return {dim.hash()};
  }

  /// Returns whether `b` is 0 whenever the symbolic `a` is.
  static bool is_zero_with(const Dim& a, const Dim& b) {
    if (b.is_constant()) return b == 0;
    if (std::ranges::includes(broadcast_operands(b), broadcast_operands(a))) return true;
    const std::vector<Term>& own = a.polynomial_->terms;
    return own.size() == 1 && std::ranges::all_of(b.polynomial_->terms, [&](const Term& term) {
             return std::ranges::includes(term.factors, own[0].factors, precedes);
           });
  }
};

Dim Dim::unknown() { return DimAlgebra::fresh(true); }

bool Dim::is_nonnegative() const {
  if (is_constant()) return value_ >= 0;
  return std::ranges::all_of(polynomial_->terms, [](const Term& term) {
    return term.coefficient > 0 &&
           std::ranges::all_of(term.factors, [](const Factor& f) { return f->nonnegative; });
  });
}

uint64_t Dim::hash() const { return is_constant() ? mix(1, value_) : polynomial_->hash; }

Dim operator+(const Dim& a, const Dim& b) {
  if (int64_t sum = 0; a.is_constant() && b.is_constant()) {
    return __builtin_add_overflow(a.value_, b.value_, &sum) ? DimAlgebra::any_integer() : sum;
  }
  if (a == 0 || b == 0) return a == 0 ? b : a;
  std::vector<Term> terms = DimAlgebra::terms(a);
  std::ranges::move(DimAlgebra::terms(b), std::back_inserter(terms));
  return DimAlgebra::from_terms(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  int64_t product = 0;
  if (a.is_constant() && b.is_constant()) {
    const bool overflow = __builtin_mul_overflow(a.value_, b.value_, &product);
    return overflow ? DimAlgebra::any_integer() : product;
  }
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Term> terms;
  const std::vector<Term> others = DimAlgebra::terms(b);
  for (const Term& x : DimAlgebra::terms(a)) {
    for (const Term& y : others) {
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &product)) {
        return DimAlgebra::any_integer();
      }
      terms.push_back({product, {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors), precedes);
    }
  }
  return DimAlgebra::from_terms(std::move(terms));
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b == 0) return DimAlgebra::any_integer();
  if (b == -1) return a * -1;
  if (a.is_constant() && b.is_constant()) {
    const bool rounded_up = a.value_ % b.value_ != 0 && (a.value_ < 0) != (b.value_ < 0);
    return a.value_ / b.value_ - (rounded_up ? 1 : 0);
  }
  if (auto quotient = DimAlgebra::divide_exactly(a, b)) return *quotient;
  return DimAlgebra::apply(Function::kQuotient, a.hash(), b.hash(),
                           a.is_nonnegative() && b.is_nonnegative());
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.value_, b.value_);
  if ((b - a).is_nonnegative()) return a;
  if ((a - b).is_nonnegative()) return b;
  return DimAlgebra::apply(Function::kMin, a.hash() + b.hash(), 0,
                           a.is_nonnegative() && b.is_nonnegative());
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.value_, b.value_);
  if ((a - b).is_nonnegative()) return a;
  if ((b - a).is_nonnegative()) return b;
  return DimAlgebra::apply(Function::kMax, a.hash() + b.hash(), 0,
                           a.is_nonnegative() || b.is_nonnegative());
}

Dim nonzero_or(const Dim& size, const Dim& fallback) {
  if (size == 0) return fallback;
  if (differ(size, 0) || DimAlgebra::is_zero_with(size, fallback)) return size;
  return DimAlgebra::apply(Function::kNonzeroOr, size.hash(), fallback.hash(), true);
}

std::optional<Dim> broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant() && b.is_constant()) return std::nullopt;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  std::vector<uint64_t> operands;
  std::ranges::set_union(DimAlgebra::broadcast_operands(a), DimAlgebra::broadcast_operands(b),
                         std::back_inserter(operands));
  if (operands.size() > kMaxParts) return Dim::unknown();
  auto id = static_cast<uint64_t>(Function::kBroadcast);
  for (const uint64_t operand : operands) id = mix(id, operand);
  return DimAlgebra::from_unknown({id, true, std::move(operands)});
}

bool differ(const Dim& a, const Dim& b) {
  if (a == b) return false;
  if (a.is_constant() && b.is_constant()) return a != b;
  return (a - b - 1).is_nonnegative() || (b - a - 1).is_nonnegative();
}

Dim product(const Dims& dims, int64_t begin, int64_t end) {
  Dim result = 1;
  for (int64_t i = begin; i < end; ++i) result = result * dims[i];
  return result;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    auto dim = broadcast(a[a.size() - i], b[b.size() - i]);
    if (!dim) fail(ErrorCode::kInvalidArgument, "cannot broadcast shapes {} and {}", a, b);
    result[result.size() - i] = std::move(*dim);
  }
  return result;
}

std::optional<Ints> to_ints(const Dims& dims) {
  Ints values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

Dims unknown_dims(int64_t rank) {
  require(rank <= kMaxRank, "a tensor has at most {} axes, got {}", kMaxRank, rank);
  Dims dims(rank);
  std::ranges::generate(dims, Dim::unknown);
  return dims;
}

std::string to_string(const Dim& dim) {
  return dim.is_constant() ? std::to_string(dim.value()) : "?";
}

std::string to_string(const Dims& dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) parts.push_back(to_string(dim));
  return "[" + join(parts) + "]";
}

}  // namespace onward
