// Matrix products. Strides do the broadcasting and the transposing.

#include "providers/common/folded_transposes.h"
#include "providers/common/strided_walk.h"
#include "providers/dml/kernels/elementwise/activations.h"
#include "providers/dml/kernels/fused.h"

namespace onward::dml {
namespace {

/// Matrices is an operand as a stack of matrices, of `rank` axes.
struct Matrices {
  Matrices(const Task& t, size_t i, size_t rank) {
    if (t.s.has(i)) sizes = t.s.shape(i);
    strides = broadcast_strides(sizes, std::ssize(sizes));
    const Ints permutation = folded_permutation(t.node, i, std::ssize(sizes));
    sizes = permute(sizes, permutation);
    strides = permute(strides, permutation);
    if (i == 1 && sizes.size() == 1) sizes.push_back(1), strides.push_back(0);
    strides.insert(strides.begin(), rank - sizes.size(), 0);
    sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  }

  int64_t rows() const { return sizes.end()[-2]; }
  int64_t columns() const { return sizes.back(); }
  int64_t row_stride() const { return strides.end()[-2]; }
  /// Drivers have their fastest routines for rows that are packed.
  bool is_transposed() const { return row_stride() == 1 && strides.back() > 1; }

  Shape sizes;
  Ints strides;
};

void gemm(Task& t) {
  const auto rank = static_cast<size_t>(std::max({t.s.rank(0), t.s.rank(1), int64_t{2}}));
  const std::array<Matrices, 3> x = {Matrices(t, 0, rank), Matrices(t, 1, rank),
                                     Matrices(t, 2, rank)};
  Shape batch(rank - 2);
  for (size_t axis = 0; axis < batch.size(); ++axis)
    batch[axis] = std::max(x[0].sizes[axis], x[1].sizes[axis]);
  StridedWalk walk(batch, {x[0].strides, x[1].strides, x[2].strides});
  int64_t m = x[0].rows();
  const int64_t k = x[0].columns();
  const int64_t n = x[1].columns();
  std::array<int64_t, 3> row_strides = {x[0].row_stride(), x[1].row_stride(), x[2].row_stride()};
  // Matrices that share B are one taller matrix, if their rows go on evenly.
  const auto goes_on = [&](size_t i) {
    return m == 1 || walk.strides[i].back() == m * row_strides[i];
  };
  if (walk.strides[1].back() == 0 && goes_on(0) && goes_on(2)) {
    for (const size_t i : {0, 2}) row_strides[i] = m == 1 ? walk.strides[i].back() : row_strides[i];
    m *= std::exchange(walk.sizes.back(), 1);
  }
  if (walk.sizes.size() > 2) throw Inexpressible();
  const int64_t outer = walk.sizes.size() == 2 ? walk.sizes[0] : 1;

  const auto operand = [&](size_t i, int64_t rows, int64_t columns) {
    Operand result =
        t.weight(i, {outer, walk.sizes.back(), rows, columns},
                 {walk.strides[i][0], walk.strides[i].back(), row_strides[i], x[i].strides.back()});
    if (i == 2 || !x[i].is_transposed()) return result;
    std::swap(result.sizes[2], result.sizes[3]);
    std::swap(result.strides[2], result.strides[3]);
    return result;
  };
  const auto transform = [&](size_t i) {
    return x[i].is_transposed() ? MatrixTransform::kTranspose : MatrixTransform::kNone;
  };
  const OperatorDesc* activation = fused_activation(t);
  t.description.add<OperatorType::kGemm>(operand(0, m, k), operand(1, k, n), operand(2, m, n),
                                         t.output(0, {outer, walk.sizes.back(), m, n}),
                                         transform(0), transform(1), 1.0F, t.s.has(2) ? 1.0F : 0.0F,
                                         activation);
}

}  // namespace

void add_matmul(OperatorTable& table) {
  table.add("MatMul", kFloats, gemm);
  table.add(kFusedProduct, kFloats, gemm);
}

}  // namespace onward::dml
