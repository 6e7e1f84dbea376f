// The two ways to compute attention, whatever its masks and layouts. Neither stores the scores.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// With up to this many queries, the work is shared out by keys.
constexpr int64_t kDecodeAttention = 4;

struct AttentionSizes {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  /// No query sees more than this many keys.
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
};

/// The task defines these macros, in which `entry`, `head` and the sizes are at hand:
///
/// | | |
/// |---|---|
/// | `PREPARE_ENTRY` | Statements, which may declare variables for the others |
/// | `FIRST_KEY(query)`, `END_KEY(query)` | The keys that it sees. A later query's are no lower |
/// | `Q(query, d)`, `K(key, d)`, `V(key, d)` | Elements |
/// | `SCORE(sum, query, key)` | From the product of the two, to what the softmax takes |
/// | `WEIGHT(power, query, key)` | From a term of the softmax, to what multiplies the value |
/// | `SINK` | One more score, for a value of zero; minus infinity if there is none |
/// | `ZEROES_NAN` | Whether a query whose softmax is NaN gives zeros |
/// | `STORE(query, d, value)` | A statement |
Launch attend(Setup& s, Task task, const AttentionSizes& sizes);

/// Gives the task the sizes, `power_of(score, top)`, and NORMALIZED(sum, total).
Task with_softmax(Task task, const AttentionSizes& sizes);

}  // namespace onward::gpu
