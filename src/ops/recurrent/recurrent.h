// What the recurrent operators' definitions share with their kernel.
#pragma once

#include "graph/graph.h"

namespace onward::ops {

/// This is the part of RNN, GRU or LSTM that must go step by step, with time first. Its first input
/// is X @ W plus the biases, as [time, batch, direction * gate * hidden]. Its attribute 'gates'
/// says which cell it is, and it has all three outputs.
constexpr const char* kRecurrence = "onward.Recurrence";

/// These are the other inputs of kRecurrence, most of which are where the standard operators have
/// them.
enum RecurrenceInput : uint8_t {
  /// If this is given, as [direction, gate * hidden], each row of R is whole multiples of its
  /// number
  /// here, which span 8 bits. The hidden state may then be rounded to 8 bits for its product.
  kRecurrentScales = 1,
  kRecurrentWeights = 2,
  kCandidateBias = 3,  ///< GRU's reset gate scales this bias, of shape [direction, hidden].
  kSequenceLengths = 4,
  kInitialHidden = 5,
  kInitialCell = 6,
  kPeepholes = 7,
};

/// Each cell's value is its number of gates.
enum Cell : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };

struct GateFunction {
  enum Kind : uint8_t {
    kSigmoid,
    kTanh,
    kRelu,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };

  Kind kind;
  float alpha = 0;
  float beta = 0;
};

/// Returns 1 or 2.
int64_t direction_count(const Node& node);

/// Returns each direction's functions f, g and h, as far as the cell has them.
std::vector<std::vector<GateFunction>> gate_functions(const Node& node, Cell cell);

}  // namespace onward::ops
