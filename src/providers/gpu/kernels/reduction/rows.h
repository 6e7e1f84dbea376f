// Kernels in which some threads, its lanes, work on each row together.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

struct Rows {
  int64_t count;
  int64_t length;
  /// Says whether neighbours in memory are in the same row. If not, they are in neighbouring rows.
  bool is_dense = true;
  /// Unless this is 0, it is the number of lanes: a power of two, up to a whole group.
  int64_t given_lanes = 0;

  /// Returns how many threads share a row. That is 1, 8, 32 or a whole group, unless it is given.
  int64_t lanes() const;
};

/// Runs `body`, which must not return, and which has:
///
/// | | |
/// |---|---|
/// | `row`, `is_live` | A group's last threads may have no row. They still meet the barriers |
/// | `is_leader` | True in one lane of each live row |
/// | `EACH(j) ...` | A loop over this lane's share of 0 to `row_length` |
/// | `SHARE(x, COMBINE)` | Combines a variable of type `sum_t` across the lanes, for all to see |
Command for_rows(Task task, const Rows& rows, DType sum_type, std::string_view body);

/// Each row comes to one number. The task defines three macros of statements: PREPARE(row), which
/// may declare variables, TERM(row, j, term), which sets `term`, and STORE(row, sum). `combine`
/// names a macro of the dialect. Few long rows are cut into parts, which a second kernel joins.
Launch reduce_rows(Setup& s, Task task, const Rows& rows, DType sum_type, std::string_view combine);

}  // namespace onward::gpu
