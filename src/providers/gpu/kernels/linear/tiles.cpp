#include "providers/gpu/kernels/linear/tiles.h"

#include "providers/gpu/kernels/libraries.h"
#include "providers/gpu/kernels/reduction/rows.h"

namespace onward::gpu {
namespace {

/// A group makes a tile of 64 by 64, and each of its 16 by 16 threads makes 4 by 4 of that.
constexpr int64_t kTile = 64;
/// Up to here, most of a tile would be wasted.
constexpr int64_t kFewRows = 4;

Launch own_product(Setup& s, const Gpu& gpu, const Product& p, const Array& a, const Array& b,
                   const Array& y) {
  const bool has_few_rows = p.m <= kFewRows;
  const DType sum_type = wrapping(y.dtype);
  Task task =
      gpu.task(has_few_rows ? "product_of_few_rows" : "product")
          .reads("a", a)
          .reads("b", b)
          .writes("y", y)
          .indices("a_strides",
                   {p.a.batch_stride, p.a.is_transposed ? 1 : p.k, p.a.is_transposed ? p.m : 1})
          .indices("b_strides",
                   {p.b.batch_stride, p.b.is_transposed ? 1 : p.n, p.b.is_transposed ? p.k : 1})
          .define("AT(x, batch, down, across)",
                  "x(batch * x##_strides[0] + down * x##_strides[1] + across * x##_strides[2])");
  if (has_few_rows) {
    task.index("m", p.m)
        .index("n", p.n)
        .define("PREPARE(row)",
                "const idx batch = row / n / m, top = row / n % m, column = row % n;")
        .define("TERM(row, j, term)",
                "term = (sum_t)AT(a, batch, top, j) * (sum_t)AT(b, batch, j, column);")
        .define("STORE(row, sum)", "set_y(row, sum);");
    return reduce_rows(s, task, {y.size, p.k, p.b.is_transposed || p.n == 1}, sum_type, "PLUS");
  }
  task.define("PREPARE(batch)", "")
      .define("LOAD_A(row, depth, value)", "value = AT(a, batch, row, depth);")
      .define("LOAD_B(depth, column, value)", "value = AT(b, batch, depth, column);")
      .define("STORE(row, column, sum)", "set_y((batch * m + row) * n + column, sum);");
  return multiply_tiles(task,
                        {p.batch, p.m, p.n, p.k, !p.a.is_transposed, p.b.is_transposed, sum_type});
}

}  // namespace

Command multiply_tiles(Task task, const Tiles& tiles) {
  const int64_t down = ceil_div(tiles.m, kTile);
  const int64_t across = ceil_div(tiles.n, kTile);
  return task.define("sum_t", compute_type(tiles.sum_type))
      .define("ADD_PRODUCT(a, b, sum)",
              is_float(tiles.sum_type) ? "fma(a, b, sum)" : "(a * b + sum)")
      .define("A_ALONG_K", tiles.a_runs_along_k ? 1 : 0)
      .define("B_ALONG_K", tiles.b_runs_along_k ? 1 : 0)
      .index("m", tiles.m)
      .index("n", tiles.n)
      .index("k", tiles.k)
      .index("down", down)
      .index("across", across)
      .in_groups(tiles.batch * down * across, R"(
        LOCAL sum_t left[16][65];
        LOCAL sum_t right[16][65];
        const idx batch = GROUP_INDEX / across / down;
        const idx first_row = GROUP_INDEX / across % down * 64;
        const idx first_column = GROUP_INDEX % across * 64;
        PREPARE(batch)
        sum_t sums[4][4] = {{0}};
        for (idx first_depth = 0; first_depth < k; first_depth += 16) {
          for (int slot = THREAD; slot < 16 * 64; slot += GROUP) {
            const int a_deep = A_ALONG_K ? slot % 16 : slot / 64;
            const int a_wide = A_ALONG_K ? slot / 16 : slot % 64;
            const idx row = first_row + a_wide;
            idx depth = first_depth + a_deep;
            sum_t value = 0;
            if (row < m && depth < k) { LOAD_A(row, depth, value) }
            left[a_deep][a_wide] = value;

            const int b_deep = B_ALONG_K ? slot % 16 : slot / 64;
            const int b_wide = B_ALONG_K ? slot / 16 : slot % 64;
            const idx column = first_column + b_wide;
            depth = first_depth + b_deep;
            value = 0;
            if (column < n && depth < k) { LOAD_B(depth, column, value) }
            right[b_deep][b_wide] = value;
          }
          BARRIER;
          for (int deep = 0; deep < 16; ++deep) {
            #pragma unroll
            for (int p = 0; p < 16; ++p) {
              const sum_t from_a = left[deep][THREAD / 16 + p / 4 * 16];
              const sum_t from_b = right[deep][THREAD % 16 + p % 4 * 16];
              sums[p / 4][p % 4] = ADD_PRODUCT(from_a, from_b, sums[p / 4][p % 4]);
            }
          }
          BARRIER;
        }
        #pragma unroll
        for (int p = 0; p < 16; ++p) {
          const idx row = first_row + THREAD / 16 + p / 4 * 16;
          const idx column = first_column + THREAD % 16 + p % 4 * 16;
          if (row < m && column < n) { STORE(row, column, sums[p / 4][p % 4]) }
        }
      )");
}

Launch multiply(Setup& s, const Gpu& gpu, const Product& p, const Array& a, const Array& b,
                const Array& y) {
  const auto own = [&] { return own_product(s, gpu, p, a, b, y); };
  if ((!is_float(p.dtype) && p.dtype == y.dtype) || p.k == 0) return own();
  return library_or_own(s, gpu, p, {a, b, y}, own);
}

}  // namespace onward::gpu
