#include "base/memory/rope.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/memory/datum.h"

namespace onward {

/// A leaf has a run of items, and any other node has two children. As in an AVL tree, the heights
/// of those differ by one at most. A run counts as the balanced tree over its items, whose nodes
/// are made only along the paths that change.
struct Rope::Node {
  std::shared_ptr<const Datum> run = nullptr;
  std::array<Tree, 2> children = {};
  size_t size;
  int height;

  static Tree leaf(std::shared_ptr<const Datum> run, size_t size) {
    const auto height = static_cast<int>(std::bit_width(size - 1));
    return std::make_shared<const Node>(Node{std::move(run), {}, size, height});
  }

  static Tree branch(const Tree& left, const Tree& right) {
    const int height = 1 + std::max(left->height, right->height);
    return std::make_shared<const Node>(Node{{}, {left, right}, left->size + right->size, height});
  }

  /// There must be at least two items.
  std::array<Tree, 2> halves() const {
    if (run == nullptr) return children;
    return {leaf(run, size / 2), leaf({run, run.get() + size / 2}, size - size / 2)};
  }

  /// Joins two trees whose heights differ by two at most, and rotates to restore the balance.
  static Tree balanced(const Tree& left, const Tree& right) {
    if (left->height > right->height + 1) {
      const auto [outer, inner] = left->halves();
      if (inner->height <= outer->height) return branch(outer, branch(inner, right));
      const auto [first, second] = inner->halves();
      return branch(branch(outer, first), branch(second, right));
    }
    if (right->height > left->height + 1) {
      const auto [inner, outer] = right->halves();
      if (inner->height <= outer->height) return branch(branch(left, inner), outer);
      const auto [first, second] = inner->halves();
      return branch(branch(left, first), branch(second, outer));
    }
    return branch(left, right);
  }

  static Tree inserted(const Tree& tree, size_t position, const Tree& added) {
    if (tree->size == 1) return position == 0 ? branch(added, tree) : branch(tree, added);
    const auto [left, right] = tree->halves();
    return position < left->size ? balanced(inserted(left, position, added), right)
                                 : balanced(left, inserted(right, position - left->size, added));
  }

  /// Gives null if that was the only item.
  static Tree erased(const Tree& tree, size_t position) {
    if (tree->size == 1) return nullptr;
    auto [left, right] = tree->halves();
    const size_t middle = left->size;
    position < middle ? left = erased(left, position) : right = erased(right, position - middle);
    if (left == nullptr || right == nullptr) return left != nullptr ? left : right;
    return balanced(left, right);
  }
};

void Rope::Iterator::descend(const Node* tree) {
  if (tree == nullptr) return;
  for (; tree->run == nullptr; tree = tree->children[0].get())
    waiting_.push_back(tree->children[1].get());
  waiting_.push_back(tree);
}

const Datum& Rope::Iterator::operator*() const { return waiting_.back()->run.get()[place_]; }

void Rope::Iterator::operator++() {
  if (++place_ < waiting_.back()->size) return;
  place_ = 0;
  waiting_.pop_back();
  if (waiting_.empty()) return;
  const Node* next = waiting_.back();
  waiting_.pop_back();
  descend(next);
}

Rope::Rope(std::vector<Datum> items) {
  if (items.empty()) return;
  const auto all = std::make_shared<const std::vector<Datum>>(std::move(items));
  root_ = Node::leaf({all, all->data()}, all->size());
}

size_t Rope::size() const { return empty() ? 0 : root_->size; }

const Datum& Rope::operator[](size_t position) const {
  const Node* node = root_.get();
  while (node->run == nullptr) {
    const size_t middle = node->children[0]->size;
    node = node->children[position < middle ? 0 : 1].get();
    if (position >= middle) position -= middle;
  }
  return node->run.get()[position];
}

Rope Rope::with(size_t position, Datum item) const {
  const Tree added = Node::leaf(std::make_shared<const Datum>(std::move(item)), 1);
  return Rope(empty() ? added : Node::inserted(root_, position, added));
}

Rope Rope::without(size_t position) const { return Rope(Node::erased(root_, position)); }

}  // namespace onward
