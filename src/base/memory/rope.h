// The items of an ONNX sequence.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace onward {

class Datum;

/// A Rope is an immutable list, kept as a balanced tree whose leaves are the items. A list with one
/// item more or fewer shares all but one path of that tree, so a loop that grows a sequence does
/// not copy it on each trip. Reading, inserting and erasing take logarithmic time at any position.
class Rope {
 public:
  struct Iterator {
    const Rope* rope;
    size_t position;

    const Datum& operator*() const { return (*rope)[position]; }
    void operator++() { ++position; }
    bool operator==(const Iterator&) const = default;
  };

  explicit Rope(std::vector<Datum> items);

  size_t size() const;
  bool empty() const { return root_ == nullptr; }
  const Datum& operator[](size_t position) const;
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

  /// The position may be `size()`, which appends the item.
  Rope with(size_t position, Datum item) const;
  Rope without(size_t position) const;

 private:
  struct Node;
  using Tree = std::shared_ptr<const Node>;

  explicit Rope(Tree root) : root_(std::move(root)) {}

  Tree root_;
};

}  // namespace onward
