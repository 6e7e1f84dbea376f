// The bookkeeping of a paged cache: which blocks are in use, and which prefixes they hold.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>

#include "generation/search/scores.h"

namespace onward::generation {

/// A block is *free*, *referenced* by sequences, or *idle*: published and kept for a later sequence
/// that starts the same way. Published blocks form a tree, in which a block's parent holds the
/// tokens before its own, and no one writes to them. A sequence references all of a block's
/// ancestors and releases them last, so the block that has been idle longest is always a leaf.
class BlockPool {
 public:
  struct Limits {
    int64_t most;
    /// The pool grows to this size, plus twice the most that was ever referenced, before it evicts
    /// an idle block.
    int64_t retained;
    /// It starts with this many blocks, if it can.
    int64_t first = 0;
  };

  /// `resize` gives the tensors room for a number of blocks, and returns false if memory is short.
  BlockPool(Limits limits, std::function<bool(int64_t)> resize)
      : limits_(limits), resize_(std::move(resize)) {}

  int64_t capacity() const { return std::ssize(blocks_); }
  int64_t referenced() const { return capacity() - std::ssize(free_) - std::ssize(idle_); }

  /// Sees to it that `take` can be called this many times. Returns false if it cannot.
  bool make_available(int64_t count);
  /// Returns a block that has one reference.
  int64_t take();
  void retain(int64_t block);
  void release(int64_t block);
  bool is_shared(int64_t block) const { return blocks_[block].references > 1; }

  // A parent is a published block, or any negative number, each of which is the root of a tree.

  struct Match {
    int64_t block = -1;
    int64_t length = 0;
  };

  /// Returns the child whose tokens have the most in common with these.
  Match find(int64_t parent, Tokens tokens) const;
  /// Publishes a block, unless the parent has a child with these tokens already. Returns that child
  /// or the block.
  int64_t publish(int64_t block, int64_t parent, Tokens tokens);
  /// Returns how many tokens the block was published with, or 0 if it is not published.
  int64_t published_length(int64_t block) const;
  /// Takes back a published block that has no children.
  void withdraw(int64_t block);

 private:
  using Tree = std::map<std::pair<int64_t, Ints>, int64_t>;

  struct Block {
    int64_t references = 0;
    std::optional<Tree::iterator> entry = {};
    /// This is valid while the block is idle.
    std::list<int64_t>::iterator idle_place = {};
  };

  void grow(int64_t capacity);

  Limits limits_;
  std::function<bool(int64_t)> resize_;
  std::vector<Block> blocks_;
  Ints free_;
  /// The block that has been idle longest comes first.
  std::list<int64_t> idle_;
  Tree tree_;
  int64_t peak_ = 0;
};

}  // namespace onward::generation
