// The keys and values of many sequences, in blocks that they share wherever they start alike.
#pragma once

#include "generation/decoders/block_pool.h"
#include "generation/decoders/decoder.h"
#include "generation/decoders/state_pool.h"

namespace onward::generation {

/// A PagedSequence is a block table, with the tokens whose keys and values it holds. The table may
/// have further blocks, for tokens to come.
struct PagedSequence {
  /// Says whether the model's other rotary angles made them, so that they suit only long sequences.
  bool is_long = false;
  /// This adapter made them. It is as in kAdaptersInput.
  int64_t adapter = 0;
  Ints tokens = {};
  Ints blocks = {};
  /// If the model has recurrent layers, these are the slots of their state after the tokens, and of
  /// that after the next step. Either is -1 if there is none.
  int64_t state = -1;
  int64_t next_state = -1;

  int64_t length() const { return std::ssize(tokens); }
  /// Sequences share blocks only if this negative number is the same for them.
  int64_t root() const { return -1 - 2 * adapter - (is_long ? 1 : 0); }
};

/// A sequence's whole blocks are published as soon as they are full, and its last one when it is
/// released. A block that is published or shared is copied before it is written.
class PagedCache {
 public:
  explicit PagedCache(const LanguageModel& model);
  PagedCache(const PagedCache&) = delete;
  PagedCache& operator=(const PagedCache&) = delete;
  ~PagedCache() = default;

  State& state() { return state_; }
  int64_t block_bytes() const { return block_bytes_; }
  int64_t most_blocks() const { return most_blocks_; }
  bool has_states() const { return !layout_->states.empty(); }
  int64_t state_bytes() const { return state_bytes_; }
  CacheUsage usage() const;

  /// Returns a sequence that shares the first tokens of another. It is empty if that would need
  /// a recurrent state which the other has left behind.
  PagedSequence fork(const PagedSequence& parent, int64_t length);
  /// Extends the sequence by as much of `wanted`, which starts with it, as has been published.
  void adopt(PagedSequence& sequence, Tokens wanted);
  /// Gives it blocks to write for all up to this length. Returns false if there are too few.
  bool reserve(PagedSequence& sequence, int64_t length);
  /// Records that these tokens have been written after the sequence's own.
  void append(PagedSequence& sequence, Tokens tokens);
  /// Empties the sequence. Unless it `is_final`, its last block is not worth publishing.
  void release(PagedSequence& sequence, bool is_final);

 private:
  /// Gives pools that have room for `count` blocks or states room for `wanted`.
  bool resize(const std::vector<Cache>& pools, int64_t count, int64_t wanted);
  /// Returns as much of `wanted` as has both published blocks and a snapshot, and gives the
  /// sequence that snapshot's state.
  Tokens adopt_state(PagedSequence& sequence, Tokens wanted);
  bool make_last_writable(PagedSequence& sequence);
  void copy_block(int64_t from, int64_t to);
  /// Puts a published block in place of the sequence's own, or after its last.
  void share(PagedSequence& sequence, int64_t index, int64_t block);

  const StepLayout* layout_;
  const Environment* environment_;
  int64_t block_bytes_;
  int64_t state_bytes_;
  int64_t most_states_;
  int64_t most_blocks_;
  State state_;
  BlockPool pool_;
  StatePool states_;
};

}  // namespace onward::generation
