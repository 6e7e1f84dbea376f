#include <algorithm>
#include <cmath>

#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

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

}  // namespace

void add_determinant(KernelTable& table) { table.add("Det", native_floats, determinant); }

}  // namespace onward::cpu
