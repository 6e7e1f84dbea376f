// The variables of a batch whose rows have contiguous caches.
#pragma once

#include "generation/model/step_layout.h"

namespace onward::generation {

class RowCaches {
 public:
  /// Each cache stays on the device where the session left it.
  RowCaches(const StepLayout& layout, const Session& session)
      : layout_(&layout), environment_(&session.environment()) {}

  /// Returns the bytes that one cache slot of one row takes.
  static int64_t token_bytes(const StepLayout& layout);

  State& state() { return state_; }
  /// Returns whether forgetting the last tokens takes no more than ignoring them.
  bool can_rewind() const;
  /// Returns the bytes that the caches take, not counting an encoder's results.
  size_t bytes() const;

  /// Empties the caches, for a batch of this size. An encoder's results stay.
  void clear(int64_t rows);
  int64_t capacity() const { return capacity_; }
  /// Returns the capacity to have for this many tokens in each row, with room to grow.
  int64_t capacity_for(int64_t length) const;
  void reserve(int64_t capacity);
  /// Makes a batch of another size from these rows.
  void gather_rows(const Ints& rows);
  /// Copies slots `begin` to `end` from one row to another. The two must agree before `begin`, and
  /// nothing after `end` may matter.
  void copy_row(int64_t from, int64_t to, int64_t begin, int64_t end);

 private:
  const StepLayout* layout_;
  const Environment* environment_;
  State state_;
  int64_t rows_ = 0;
  int64_t capacity_ = 0;
};

}  // namespace onward::generation
