// Matrix products, and the determinant.

#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/compute/linear/transposed_product.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/linear/epilogue.h"
#include "providers/cpu/lowering/backward.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

Launch linear(Setup& s, const Simd& simd) {
  const bool is_packed = s.node.has("weight_shape");
  const MatrixView weights = matrix_of(is_packed ? s.node.ints("weight_shape") : s.shape(1),
                                       !is_packed && s.node.flag("transposed"));
  const int64_t k = weights.rows;
  const int64_t n = weights.columns;
  Shape shape = s.shape();
  shape.back() = n;
  const Epilogue epilogue(s, simd, shape);
  const int64_t m = product(shape) / n;
  const Words words = words_of(s.node);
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

Launch plain_matmul(Setup& s) {
  return visit_number(s.dtype(), [&]<class T>() -> Launch {
    return [batch = Batch(s)](const Call& call) {
      const int64_t k = batch.k;
      const int64_t n = batch.n;
      const auto multiply_rows = [&](int64_t row, int64_t end) {
        for (; row < end; ++row) {
          const auto [left, right] = batch.pairs[row / batch.m];
          const T* a = call.in<T>(0) + (left * batch.m + row % batch.m) * k;
          const T* b = call.in<T>(1) + right * k * n;
          T* c = call.out<T>() + row * n;
          std::fill_n(c, n, T{0});
          for (int64_t i = 0; i < k; ++i, b += n) {
            const T factor = a[i];
            for (int64_t j = 0; j < n; ++j) c[j] = Plus()(c[j], Times()(factor, b[j]));
          }
        }
      };
      call.team().for_ranges(std::ssize(batch.pairs) * batch.m, static_cast<double>(k * n),
                             multiply_rows);
    };
  });
}

/// Uses elimination, with the largest entry of each column as its pivot.
double determinant_of(std::vector<double> matrix, int64_t n) {
  double result = 1;
  for (int64_t k = 0; k < n && result != 0; ++k) {
    int64_t pivot = k;
    for (int64_t row = k + 1; row < n; ++row) {
      if (!(std::abs(matrix[row * n + k]) <= std::abs(matrix[pivot * n + k]))) pivot = row;
    }
    if (pivot != k) std::swap_ranges(&matrix[k * n], &matrix[k * n] + n, &matrix[pivot * n]);
    result *= pivot != k ? -matrix[k * n + k] : matrix[k * n + k];
    for (int64_t row = k + 1; row < n && result != 0; ++row) {
      const double factor = matrix[row * n + k] / matrix[k * n + k];
      for (int64_t i = k; i < n; ++i) matrix[row * n + i] -= factor * matrix[k * n + i];
    }
  }
  return result;
}

Launch determinant(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [n = s.shape().back(), count = s.out_size()](const Call& call) {
      call.team().for_ranges(count, static_cast<double>(n * n * n), [&](int64_t i, int64_t end) {
        for (; i < end; ++i) {
          const T* x = call.in<T>(0) + i * n * n;
          call.out<T>()[i] = static_cast<T>(determinant_of({x, x + n * n}, n));
        }
      });
    };
  });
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
  table.add("Det", native_floats, determinant);
  table.add(kLinear, any_type, linear);
  table.add("MatMul", float32_only, float_matmul);
  table.add("MatMul", native_numbers, plain_matmul);
  table.add(kTransposedProduct, any_type, transposed_product);
}

}  // namespace onward::cpu
