// How a forest lies in memory.
//
// A row's features are first turned into *keys*: integers that sort as the numbers do. A feature
// gets a column of keys in which NaN is lowest, one in which it is highest, or both, as the
// branches need. Every ordered test, with either rule for missing values, is then `key > limit`,
// and a branch's children are neighbours, so one step down a tree is `next + (key > limit)`. A leaf
// steps to itself. With no jump to mispredict, several walks overlap their loads.
#pragma once

#include <bit>
#include <limits>

#include "providers/cpu/compute/ml/forest.h"

namespace onward::cpu {

template <class T>
struct ForestLayout {
  using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  static constexpr Key kLowest = std::numeric_limits<Key>::min();
  static constexpr Key kHighest = std::numeric_limits<Key>::max();
  /// Keys are stored for this many rows side by side.
  static constexpr uint32_t kLanes = 8;
  /// This flag in `Node::keys` says that the test is for membership of the set that `limit`
  /// numbers.
  static constexpr uint32_t kSetFlag = 1U << 31;

  struct Node {
    /// In a leaf, this holds the bits of its weight if `is_scalar`, and otherwise the index of its
    /// first vote.
    Key limit;
    /// This is the column's number times `kLanes`. A leaf's column is 0, whose keys are all
    /// `kLowest`.
    uint32_t keys;
    uint32_t next;
  };
  struct Tree {
    uint32_t root;
    uint32_t depth;
  };
  struct Vote {
    T weight;
    uint32_t target : 31;
    uint32_t is_last : 1;
  };
  struct Column {
    int64_t feature;
    Key nan;
  };

  explicit ForestLayout(const ForestSpec& spec);

  static Key key_of(T number, Key nan) {
    constexpr Key kInfinity = std::bit_cast<Key>(std::numeric_limits<T>::infinity());
    const Key bits = std::bit_cast<Key>(number);
    const Key magnitude = bits & kHighest;
    const Key sign = bits >> (8 * sizeof(Key) - 1);
    return magnitude > kInfinity ? nan : (magnitude ^ sign) - sign;
  }

  std::vector<Tree> trees;
  std::vector<Node> nodes;
  std::vector<Vote> votes;
  std::vector<Column> columns;         ///< These start at column 1.
  std::vector<std::vector<Key>> sets;  ///< Each set is sorted.
  std::vector<T> base;
  int64_t targets;
  ForestSpec::Aggregate aggregate;
  /// Says whether votes are summed or averaged, and not combined in another way.
  bool adds;
  bool is_scalar;  ///< Says whether they add up, and for a single target.
};

}  // namespace onward::cpu
