// Matrix products.

#include "providers/cpu/compute/elementwise/wide_loops.h"
#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/compute/linear/transposed_product.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/linear/epilogue.h"
#include "providers/cpu/lowering/backward.h"
#include "providers/cpu/lowering/private_ops.h"
#include "providers/cpu/simd/attention.h"
#include "providers/cpu/simd/products.h"

namespace onward::cpu {
namespace {

/// Packing B reads and writes it once, which so few rows do not repay.
constexpr int64_t kMaxUnpackedRows = 4;
constexpr int64_t kMaxUnpackedWidth = 1024;

bool is_better_unpacked(int64_t m, int64_t k, int64_t n) {
  return (m <= kMaxUnpackedRows && k >= 16 && n >= 16) || (n == 1 && k >= 32);
}

/// Multiplies a few rows by each of `count` matrices, where those lie. `operands(i)` has the ith,
/// which is not packed.
void multiply_unpacked(const Simd& simd, Team& team, int64_t m, const MatrixView& b, int64_t count,
                       FunctionRef<GemmOperands(int64_t)> operands) {
  if (b.columns == 1 && m > 1) {  // One column of C is also the one row of its transpose.
    return multiply_unpacked(simd, team, 1, matrix_of({m, b.rows}, true), count, [&](int64_t i) {
      const GemmOperands own = operands(i);
      return GemmOperands{own.packed_b, own.a, own.c};
    });
  }
  const bool is_transposed = b.row_stride == 1;
  // Rows of B are read fastest whole, so they are cut only to give each thread a part.
  const int64_t share = round_up(ceil_div(b.columns, ceil_div(team.size(), count)), 64);
  const int64_t width = is_transposed ? 64 : std::min(share, kMaxUnpackedWidth);
  const int64_t parts = ceil_div(b.columns, width);
  team.for_ranges(count * parts, static_cast<double>(b.rows * std::min(width, b.columns)) / 4,
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i) {
                      const GemmOperands own = operands(i / parts);
                      const int64_t first = i % parts * width;
                      const int64_t columns = std::min(width, b.columns - first);
                      const simd::Rows a = {own.a, b.rows, m, b.rows};
                      const float* part = own.packed_b + first * b.column_stride;
                      if (is_transposed) {
                        simd.dot_rows(a, {part, b.rows, columns, b.rows}, own.c + first, b.columns);
                        continue;
                      }
                      std::array<float, kMaxUnpackedRows * kMaxUnpackedWidth> rows;
                      simd.weigh_rows(a, {part, b.row_stride, b.rows, columns}, rows.data());
                      for (int64_t row = 0; row < m; ++row)
                        std::copy_n(&rows[row * columns], columns, own.c + row * b.columns + first);
                    }
                  });
}

Launch unpacked_linear(Setup& s, const Simd& simd, const MatrixView& weights, const Shape& shape) {
  const Epilogue epilogue(s, simd, shape, false);
  const int64_t n = weights.columns;
  return [=, &simd, m = product(shape) / n](const Call& call) {
    float* y = epilogue.target(call);
    multiply_unpacked(simd, call.team(), m, weights, 1, [&](int64_t) {
      return GemmOperands{call.in<float>(0), call.in<float>(1), y};
    });
    if (const auto* bias = call.in<float>(kBiasInput))
      simd.binary_rows(simd::Operator::kAdd, {y, n, 1}, {bias, 0, 1}, y, m, n);
    simd.unary(epilogue.activation(), y, y, m * n);
    epilogue.finish(call);
  };
}

Launch linear(Setup& s, const Simd& simd) {
  const bool is_packed = s.node.has("weight_shape");
  const MatrixView weights = matrix_of(is_packed ? s.node.ints("weight_shape") : s.shape(1),
                                       !is_packed && s.node.flag("transposed"));
  const int64_t k = weights.rows;
  const int64_t n = weights.columns;
  Shape shape = s.shape();
  shape.back() = n;
  const int64_t m = product(shape) / n;
  const Words words = words_of(s.node);
  if (!is_packed && words == Words::kFloat32 && is_better_unpacked(m, k, n))
    return unpacked_linear(s, simd, weights, shape);
  const Epilogue epilogue(s, simd, shape);
  const int64_t depth = words_in(k, words);
  const size_t scratch = depth != k ? s.reserve(m * depth * sizeof(float)) : 0;
  const size_t packed = is_packed ? 0 : s.reserve(packed_size(simd, depth, n) * sizeof(float));
  const Gemm gemm(simd,
                  {.m = m,
                   .n = n,
                   .depth = depth,
                   .a_stride = depth,
                   .c_stride = n,
                   .words = words,
                   .b_type = weight_type_of(s.node)},
                  epilogue.activation(), s.threads());
  return [=, &simd](const Call& call) {
    const auto* a = call.in<float>(0);
    if (depth != k) {
      auto* rounded = call.scratch<float>(scratch);
      call.team().for_ranges(m, static_cast<double>(k) / 8, [&](int64_t row, int64_t end) {
        make_words(simd, words, a + row * k, (end - row) * k, rounded + row * depth);
      });
      a = rounded;
    }
    const auto* b = call.in<float>(1);
    if (!is_packed) {
      pack(simd, weights.at(b), call.scratch<float>(packed), call.team(), words);
      b = call.scratch<float>(packed);
    }
    gemm.run(call.team(),
             {a, b, epilogue.target(call), call.in<float>(kBiasInput), epilogue.addend(call)});
    epilogue.finish(call);
  };
}

/// A Batch is a MatMul as a list of matrix products, each of which picks one matrix of A and one of
/// B.
struct Batch {
  explicit Batch(const Setup& s) {
    Shape a = s.shape(0);
    Shape b = s.shape(1);
    if (a.size() == 1) a.insert(a.begin(), 1);
    if (b.size() == 1) b.push_back(1);
    m = a[a.size() - 2];
    k = a.back();
    n = b.back();
    a.resize(a.size() - 2);
    b.resize(b.size() - 2);
    b_count = product(b);
    if (b_count == 1) {  // All of A is one tall matrix.
      m *= product(a);
      a.clear();
    }
    const Shape shape = to_ints(broadcast(to_dims(a), to_dims(b))).value();
    const Walk walk = Walk::broadcasting(shape, {a, b});
    Team alone(1);
    walk.run(alone, 0, [&](const Walk::Offsets& at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        pairs.emplace_back(at[1] + i * walk.steps()[1], at[2] + i * walk.steps()[2]);
      }
    });
  }

  int64_t m;
  int64_t k;
  int64_t n;
  int64_t b_count;
  std::vector<std::pair<int64_t, int64_t>> pairs;
};

Launch float_matmul(Setup& s, const Simd& simd) {
  const Batch batch(s);
  if (is_better_unpacked(batch.m, batch.k, batch.n)) {
    return [batch, &simd](const Call& call) {
      multiply_unpacked(simd, call.team(), batch.m, matrix_of({batch.k, batch.n}, false),
                        std::ssize(batch.pairs), [&](int64_t i) {
                          return GemmOperands{
                              call.in<float>(0) + batch.pairs[i].first * batch.m * batch.k,
                              call.in<float>(1) + batch.pairs[i].second * batch.k * batch.n,
                              call.out<float>() + i * batch.m * batch.n};
                        });
    };
  }
  const int64_t size = packed_size(simd, batch.k, batch.n);
  const size_t scratch = s.reserve(element_count(Shape{batch.b_count, size}) * sizeof(float));
  const Gemm gemm(simd, {batch.m, batch.n, batch.k, batch.k, batch.n}, {}, s.threads(),
                  std::ssize(batch.pairs));
  return [=, &simd](const Call& call) {
    const int64_t m = batch.m;
    const int64_t k = batch.k;
    const int64_t n = batch.n;
    auto* packed = call.scratch<float>(scratch);
    const auto matrix = [&](int64_t i) {
      return MatrixView{call.in<float>(1) + i * k * n, k, n, n, 1};
    };
    if (batch.b_count == 1) {
      pack(simd, matrix(0), packed, call.team());
    } else {
      call.team().for_ranges(batch.b_count, static_cast<double>(size) / 4,
                             [&](int64_t i, int64_t end) {
                               for (; i < end; ++i) pack(simd, matrix(i), packed + i * size);
                             });
    }
    gemm.run(call.team(), [&](int64_t i) {
      return GemmOperands{call.in<float>(0) + batch.pairs[i].first * m * k,
                          packed + batch.pairs[i].second * size, call.out<float>() + i * m * n};
    });
  };
}

Launch plain_matmul(Setup& s, const Simd& simd) {
  return visit_number(s.dtype(), [&]<class T>() -> Launch {
    return [&simd, batch = Batch(s)](const Call& call) {
      const int64_t k = batch.k;
      const int64_t n = batch.n;
      const auto multiply_rows = [&](int64_t row, int64_t end) {
        for (; row < end; ++row) {
          const auto [left, right] = batch.pairs[row / batch.m];
          run_wide<std::is_signed_v<T> ? sizeof(T) : 0>(
              simd, [k, n, a = call.in<T>(0) + (left * batch.m + row % batch.m) * k,
                     b = call.in<T>(1) + right * k * n, c = call.out<T>() + row * n] {
                std::fill_n(c, n, T{0});
                for (int64_t i = 0; i < k; ++i) {
                  const T factor = a[i];
                  for (int64_t j = 0; j < n; ++j)
                    c[j] = Plus()(c[j], Times()(factor, b[i * n + j]));
                }
              });
        }
      };
      call.team().for_ranges(std::ssize(batch.pairs) * batch.m, static_cast<double>(k * n),
                             multiply_rows);
    };
  });
}

Launch double_matmul(Setup& s, const Simd& simd) {
  // A task's rows stay in the L2 cache, and are enough to hide the packing of B.
  static constexpr int64_t kRows = 126;
  static constexpr int64_t kColumns = 128;
  const Batch batch(s);
  if (batch.k == 0 || (batch.m <= 2 && batch.n >= 16)) return plain_matmul(s, simd);
  return [batch, &simd](const Call& call) {
    const int64_t m = batch.m;
    const int64_t k = batch.k;
    const int64_t n = batch.n;
    const int64_t down = ceil_div(m, kRows);
    const int64_t across = ceil_div(n, kColumns);
    const auto cycles = static_cast<double>(std::min(m, kRows) * k * std::min(n + 2, kColumns)) / 8;
    call.team().for_ranges(
        std::ssize(batch.pairs) * down * across, cycles, [&](int64_t task, int64_t end) {
          for (; task < end; ++task) {
            const int64_t i = task / across / down;
            const int64_t block = task / across % down;
            const int64_t row = m * block / down;
            const int64_t column = task % across * kColumns;
            simd.multiply_doubles({call.in<double>(0) + (batch.pairs[i].first * m + row) * k,
                                   call.in<double>(1) + batch.pairs[i].second * k * n + column,
                                   call.out<double>() + (i * m + row) * n + column,
                                   m * (block + 1) / down - row, k, std::min(kColumns, n - column),
                                   n});
          }
        });
  };
}

Launch transposed_product(Setup& s, const Simd& simd) {
  const int64_t m = s.shape(0)[1];
  const int64_t n = s.shape(1)[1];
  const TransposedProduct sum(simd, {s.shape(0)[0], m, n, 1, words_of(s.node)}, s.threads());
  return [=, scratch = s.reserve(sum.scratch_bytes())](const Call& call) {
    const auto fill = [&](const TransposedProduct::Slice& slice, int) {
      slice.give_a(0, call.in<float>(0) + slice.first * m, m);
      slice.give_b(0, call.in<float>(1) + slice.first * n, n);
    };
    sum.run(call.team(), fill, call.out<float>(), call.scratch<float>(scratch));
  };
}

}  // namespace

void add_matmul(KernelTable& table) {
  table.add(kLinear, any_type, linear);
  table.add("MatMul", float32_only, float_matmul);
  table.add("MatMul", native_floats, double_matmul);
  table.add("MatMul", native_numbers, plain_matmul);
  table.add(kTransposedProduct, any_type, transposed_product);
}

}  // namespace onward::cpu
