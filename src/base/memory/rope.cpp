#include "base/memory/rope.h"

#include <algorithm>
#include <span>

#include "base/memory/datum.h"

namespace onward {

/// A leaf has an item, and any other node has two children. As in an AVL tree, the heights of those
/// differ by one at most.
struct Rope::Node {
  Datum item = {};
  Tree left = nullptr;
  Tree right = nullptr;
  size_t size = 1;
  int height = 0;

  static Tree leaf(Datum item) { return std::make_shared<const Node>(Node{std::move(item)}); }

  static Tree branch(const Tree& left, const Tree& right) {
    const int height = 1 + std::max(left->height, right->height);
    return std::make_shared<const Node>(Node{{}, left, right, left->size + right->size, height});
  }

  /// Joins two trees whose heights differ by two at most, and rotates to restore the balance.
  static Tree balanced(const Tree& left, const Tree& right) {
    if (left->height > right->height + 1) {
      const Tree& inner = left->right;
      if (inner->height <= left->left->height) return branch(left->left, branch(inner, right));
      return branch(branch(left->left, inner->left), branch(inner->right, right));
    }
    if (right->height > left->height + 1) {
      const Tree& inner = right->left;
      if (inner->height <= right->right->height) return branch(branch(left, inner), right->right);
      return branch(branch(left, inner->left), branch(inner->right, right->right));
    }
    return branch(left, right);
  }

  static Tree of(std::span<Datum> items) {
    if (items.size() == 1) return leaf(std::move(items[0]));
    const size_t half = items.size() / 2;
    return branch(of(items.first(half)), of(items.subspan(half)));
  }

  static Tree inserted(const Tree& tree, size_t position, const Tree& added) {
    if (tree->size == 1) return position == 0 ? branch(added, tree) : branch(tree, added);
    const size_t middle = tree->left->size;
    return position < middle
               ? balanced(inserted(tree->left, position, added), tree->right)
               : balanced(tree->left, inserted(tree->right, position - middle, added));
  }

  /// Gives null if that was the only item.
  static Tree erased(const Tree& tree, size_t position) {
    if (tree->size == 1) return nullptr;
    const size_t middle = tree->left->size;
    const Tree left = position < middle ? erased(tree->left, position) : tree->left;
    const Tree right = position < middle ? tree->right : erased(tree->right, position - middle);
    if (left == nullptr || right == nullptr) return left != nullptr ? left : right;
    return balanced(left, right);
  }
};

void Rope::Iterator::descend(const Node* tree) {
  if (tree == nullptr) return;
  for (; tree->size > 1; tree = tree->left.get()) waiting_.push_back(tree->right.get());
  waiting_.push_back(tree);
}

const Datum& Rope::Iterator::operator*() const { return waiting_.back()->item; }

void Rope::Iterator::operator++() {
  waiting_.pop_back();
  if (waiting_.empty()) return;
  const Node* next = waiting_.back();
  waiting_.pop_back();
  descend(next);
}

Rope::Rope(std::vector<Datum> items) : root_(items.empty() ? nullptr : Node::of(items)) {}

size_t Rope::size() const { return empty() ? 0 : root_->size; }

const Datum& Rope::operator[](size_t position) const {
  const Node* node = root_.get();
  while (node->size > 1) {
    const size_t middle = node->left->size;
    node = (position < middle ? node->left : node->right).get();
    if (position >= middle) position -= middle;
  }
  return node->item;
}

Rope Rope::with(size_t position, Datum item) const {
  const Tree added = Node::leaf(std::move(item));
  return Rope(empty() ? added : Node::inserted(root_, position, added));
}

Rope Rope::without(size_t position) const { return Rope(Node::erased(root_, position)); }

}  // namespace onward
