// The items of an ONNX sequence.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace onward {

class Datum;

/// A Rope is an immutable list, kept as a balanced tree whose leaves hold the items. A list with
/// one item more or fewer shares all but one path of that tree, so a loop that grows a sequence
/// does not copy it on each trip. Reading, inserting and erasing take logarithmic time at any
/// position.
class Rope {
  struct Node;

 public:
  /// An Iterator holds the subtrees that are still to come, with the current leaf last.
  class Iterator {
   public:
    explicit Iterator(const Node* tree) { descend(tree); }

    const Datum& operator*() const;
    void operator++();
    bool operator==(const Iterator&) const = default;

   private:
    void descend(const Node* tree);

    std::vector<const Node*> waiting_;
    size_t place_ = 0;  ///< This counts within that leaf.
  };

  /// The items stay together, until no list has any of them.
  explicit Rope(std::vector<Datum> items);

  size_t size() const;
  bool empty() const { return root_ == nullptr; }
  const Datum& operator[](size_t position) const;
  Iterator begin() const { return Iterator(root_.get()); }
  static Iterator end() { return Iterator(nullptr); }

  /// The position may be `size()`, which appends the item.
  Rope with(size_t position, Datum item) const;
  Rope without(size_t position) const;

 private:
  using Tree = std::shared_ptr<const Node>;

  explicit Rope(Tree root) : root_(std::move(root)) {}

  Tree root_;
};

}  // namespace onward
