// Einsum, as transposes, sums and matrix products.

#include <algorithm>
#include <map>

#include "ops/families.h"

namespace onward::ops {
namespace {

/// Each axis has a label. The axes of an ellipsis get those that count down from -1, from the
/// right.
using Labels = Ints;

struct Operand {
  Expr value;
  Labels labels;
};

/// Appearances records where one label occurs among the inputs.
struct Appearances {
  int64_t count = 0;
  size_t last_input = 0;
};
using Census = std::map<int64_t, Appearances>;

bool contains(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

Labels select(Labels labels, FunctionRef<bool(int64_t)> keep) {
  std::erase_if(labels, [&](int64_t label) { return !keep(label); });
  return labels;
}

Labels joined(std::initializer_list<Labels> lists) {
  Labels all;
  for (const Labels& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// `hidden_axes` gives the length of the ellipsis, from the number of letters.
Labels parse_term(std::string_view term, FunctionRef<int64_t(int64_t)> hidden_axes) {
  const size_t dots = term.find("...");
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      labels = joined({labels, iota(-hidden_axes(std::ssize(term) - 3), 0)});
      i += 2;
    } else {
      require(std::isalpha(static_cast<unsigned char>(term[i])) != 0, "cannot parse the term '{}'",
              term);
      labels.push_back(term[i]);
    }
  }
  return labels;
}

Expr arranged(const Operand& x, const Labels& order) {
  Ints permutation;
  for (const int64_t label : order) {
    permutation.push_back(std::ranges::find(x.labels, label) - x.labels.begin());
  }
  return x.value.transpose(permutation);
}

/// Takes the diagonal wherever two axes have one label.
Operand without_repeats(Operand x) {
  Builder& b = x.value.builder();
  for (int64_t i = 0; i < std::ssize(x.labels); ++i) {
    const int64_t label = x.labels[i];
    const auto twin = std::find(x.labels.begin() + i + 1, x.labels.end(), label);
    if (twin == x.labels.end()) continue;
    const int64_t k = twin - x.labels.begin();
    Ints others = iota(0, std::ssize(x.labels));
    std::erase_if(others, [&](int64_t axis) { return axis == i || axis == k; });
    const Expr square = x.value.transpose(joined({others, {i, k}}));
    const Expr size = square.dim(-1);
    const Expr flat = square.reshape_to(b.concat({square.dims(0, -2), size * size}));
    return without_repeats({gather(flat, positions(size) * (size + 1), -1),
                            joined({permute(x.labels, others), {label}})});
  }
  return x;
}

/// Sums over the axes whose labels are not `needed`.
Operand summed(const Operand& x, const Labels& needed) {
  Ints axes = iota(0, std::ssize(x.labels));
  std::erase_if(axes, [&](int64_t axis) { return contains(needed, x.labels[axis]); });
  if (axes.empty()) return x;
  return {x.value.reduce("ReduceSum", axes, false),
          select(x.labels, [&](int64_t label) { return contains(needed, label); })};
}

/// Returns `x`, repeated along each axis with one of these labels where it has size 1 and `other`
/// does not. Any other difference between their sizes is an error.
Expr broadcast_along(const Labels& labels, const Operand& x, const Operand& other) {
  Builder& b = x.value.builder();
  Values sizes;
  bool may_grow = false;
  for (int64_t axis = 0; axis < std::ssize(x.labels); ++axis) {
    if (!contains(labels, x.labels[axis])) {
      sizes.push_back(b.ints({1}));
      continue;
    }
    const int64_t twin = std::ranges::find(other.labels, x.labels[axis]) - other.labels.begin();
    const Dim size = x.value->dim(axis);
    may_grow |= broadcast(size, other.value->dim(twin)) != size;
    sizes.push_back(other.value.dim(twin));
  }
  return may_grow ? x.value.with("Expand", b.concat(sizes)) : x.value;
}

/// `needed` are the labels that later operands or the result have.
Operand contract(Operand x, Operand y, const Labels& needed) {
  Builder& b = x.value.builder();
  x = summed(x, joined({needed, y.labels}));
  y = summed(y, joined({needed, x.labels}));
  const auto in_both = [&](int64_t label) {
    return contains(x.labels, label) && contains(y.labels, label);
  };
  const Labels batch =
      select(x.labels, [&](int64_t l) { return in_both(l) && contains(needed, l); });
  const Labels inner = select(x.labels, [&](int64_t l) { return !contains(needed, l); });
  const Labels rows = select(x.labels, std::not_fn(in_both));
  const Labels columns = select(y.labels, std::not_fn(in_both));
  const Labels labels = joined({batch, rows, columns});
  const int64_t first = std::ssize(batch);
  const int64_t after_rows = first + std::ssize(rows);

  // A product broadcasts its batch axes, but not those that it sums over.
  const Expr left =
      arranged({broadcast_along(inner, x, y), x.labels}, joined({batch, rows, inner}));
  const Expr right =
      arranged({broadcast_along(inner, y, x), y.labels}, joined({batch, inner, columns}));
  if (inner.empty()) {
    return {left.unsqueeze(iota(after_rows, std::ssize(labels))) *
                right.unsqueeze(iota(first, after_rows)),
            labels};
  }
  const int64_t after_inner = first + std::ssize(inner);
  const auto as_matrices = [&](Expr t, int64_t split) {
    if (split == first + 1 && t->rank() == first + 2) return t;
    return t.reshape_to(b.concat({t.dims(0, first), t.dims(first, split).then("ReduceProd"),
                                  t.dims(split).then("ReduceProd")}));
  };
  const Expr product =
      as_matrices(left, after_rows).with("MatMul", as_matrices(right, after_inner));
  return {product.reshape_to(b.concat(
              {product.dims(0, first), left.dims(first, after_rows), right.dims(after_inner)})),
          labels};
}

/// With no "->", the result has the ellipsis, and then in order the letters that appear once.
Labels implicit_result(const Census& all) {
  Labels result;
  for (const auto& [label, appearances] : all) {
    if (label < 0 || appearances.count == 1) result.push_back(label);
  }
  return result;
}

Values einsum(Builder& b, const Node& node) {
  std::string equation = node.string("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow);
  require(std::ranges::count(terms, ',') + 1 == std::ssize(node.inputs()),
          "the equation '{}' does not suit {} inputs", equation, node.inputs().size());

  std::vector<Operand> operands;
  Census all;
  size_t start = 0;
  for (Value* input : node.inputs()) {
    const size_t end = terms.find(',', start);
    const Labels labels =
        parse_term(std::string_view(terms).substr(start, end - start),
                   [&](int64_t letters) { return std::ssize(input->shape()) - letters; });
    require(std::ssize(labels) <= kMaxRank, "a tensor has at most {} axes", kMaxRank);
    for (const int64_t label : labels) all[label] = {all[label].count + 1, operands.size()};
    operands.push_back(without_repeats({with_rank(b(input), std::ssize(labels)), labels}));
    start = end + 1;
  }
  const int64_t hidden = all.empty() ? 0 : std::max<int64_t>(-all.begin()->first, 0);
  const Labels result = arrow == std::string::npos ? implicit_result(all)
                                                   : parse_term(equation.substr(arrow + 2),
                                                                [&](int64_t) { return hidden; });
  for (const int64_t label : result) {
    require(all.contains(label) && std::ranges::count(result, label) == 1,
            "each letter of the result of '{}' must appear once there, and in an input", equation);
  }

  Operand total = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    Labels needed = result;
    for (const auto& [label, appearances] : all) {
      if (appearances.last_input > i) needed.push_back(label);
    }
    total = contract(total, operands[i], needed);
  }
  return {arranged(summed(total, result), result)};
}

}  // namespace

void define_einsum(OpRegistry& ops) {
  add_macro(ops, "Einsum", "T:number... -> T", {"equation"}, einsum);
}

}  // namespace onward::ops
