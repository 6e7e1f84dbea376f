// How the values of a step's graph depend on the rows of its batch.
#pragma once

#include <unordered_map>

#include "training/step_graph.h"

namespace onward::training {

struct RowUse {
  enum class Kind : uint8_t {
    kFixed,   ///< It is the same whichever rows there are, as a weight is.
    kRows,    ///< It has a part for each row.
    kPooled,  ///< It follows from all the rows together, as their sum or their number does.
  };

  Kind kind = Kind::kFixed;
  /// Says whether the value depends on what the rows hold, and not just on how many there are.
  bool reads_contents = false;
  /// The rows lie along this axis. Where shapes do not show it, it is taken to be the first.
  int64_t axis = 0;
};

class RowFlow {
 public:
  explicit RowFlow(const StepGraph& step);

  /// What was added to the graph later counts as fixed.
  RowUse of(const Value* value) const;
  /// Returns the number of rows, if the model allows just one, and otherwise 0.
  int64_t fixed_rows() const { return fixed_rows_; }
  /// Returns whether one of its sizes, or a size that it holds, is the number of things that a mask
  /// chose.
  bool depends_on_choice(const Value& value) const;

 private:
  void add_inputs(const StepGraph& step);
  RowUse infer(const Node& node, const Value& output) const;
  bool holds_other_sizes(const Node& node, const Value& output) const;
  RowUse with_rows(const Node& node, const Value& output, RowUse use) const;
  std::optional<int64_t> open_axis(const Value& value) const;

  std::unordered_map<const Value*, RowUse> uses_;
  int64_t fixed_rows_ = 0;
  /// Holds the sizes of the axes along which rows lie.
  Dims row_sizes_;
  /// Holds the inputs' other dynamic sizes, such as the length of a sequence.
  Dims other_sizes_;
  Dims chosen_sizes_;
};

}  // namespace onward::training
