// The recurrent states of many sequences, and snapshots of those from which later ones may go on.
#pragma once

#include <list>

#include "generation/decoders/block_pool.h"

namespace onward::generation {

/// A slot holds the states of all layers after some tokens. It is written by one step and then only
/// read, so sequences share slots freely, and a step that fails spoils nothing.
///
/// A state cannot be rewound, so a prefix can be reused only as far as one of its snapshots.
class StatePool {
 public:
  /// `resize` gives the tensors room for a number of slots, and returns false if memory is short.
  StatePool(int64_t most, int64_t most_snapshots, std::function<bool(int64_t)> resize)
      : slots_({most, 0}, std::move(resize)), most_snapshots_(most_snapshots) {}

  int64_t capacity() const { return slots_.capacity(); }
  /// Returns how many slots sequences hold.
  int64_t referenced() const;

  /// Returns a slot that has one reference, or -1 if there is no room even without the snapshots.
  int64_t take();
  // These do nothing for -1.
  void retain(int64_t slot);
  void release(int64_t slot);

  struct Snapshot {
    Ints tokens;
    int64_t slot;
    /// Says whether it lies within a prompt, which others are likelier to share than a reply.
    bool is_of_prompt;
  };

  /// Keeps a snapshot, in place of any from earlier in the same reply.
  void keep(Snapshot snapshot);
  /// Returns the longest snapshot that the tokens start with, or null.
  const Snapshot* find(Tokens tokens);

 private:
  void drop_oldest();

  BlockPool slots_;
  int64_t most_snapshots_;
  /// The one that has been unused longest comes first.
  std::list<Snapshot> snapshots_;
};

}  // namespace onward::generation
