// Attention, whatever its masks and layouts. The scores are never stored.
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
  bool has_bias = false;
  /// Says whether K's rows in memory run along the keys.
  bool has_transposed_keys = false;
};

/// The task has the arrays `q`, `k`, `v` and `y`, and perhaps `bias`. It defines these macros, in
/// which `entry`, `head` and the sizes are at hand:
///
/// | | |
/// |---|---|
/// | `PREPARE_ENTRY` | Statements, which may declare variables for the others |
/// | `OWN_QUERIES` | How many of the queries the entry has |
/// | `FIRST_KEY(query)`, `END_KEY(query)` | The keys that it sees. A later query's are no lower |
/// | `Q_AT(query, d)`, `K_AT(key, d)`, `V_AT`, `Y_AT`, `BIAS_AT(query, key)` | Offsets |
/// | `Q_IS_WIDE` and so on | Whether each 8 numbers of a row are 16 aligned bytes |
/// | `SCORE(sum, query, key, bias)` | From the product of the two, to what the softmax takes |
/// | `WEIGHT(power, query, key)` | From a term of the softmax, to what multiplies the value |
/// | `SINK` | One more score, for a value of zero; minus infinity if there is none |
/// | `ZEROES_NAN` | Whether a query whose softmax is NaN gives zeros |
Launch attend(Setup& s, const Gpu& gpu, Task task, const AttentionSizes& sizes);

/// Gives the task the sizes, `power_of(score, top)`, SEES(query, key) and GIVES_ZEROS(total).
Task with_softmax(Task task, const AttentionSizes& sizes);

}  // namespace onward::gpu
