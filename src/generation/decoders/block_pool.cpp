#include "generation/decoders/block_pool.h"

#include <algorithm>
#include <utility>

namespace onward::generation {

bool BlockPool::make_available(int64_t count) {
  const int64_t needed = referenced() + count;
  if (needed > limits_.most) return false;
  peak_ = std::max(peak_, needed);
  const int64_t wanted = std::min(limits_.retained + 2 * peak_, limits_.most);
  // Growing copies the pool, so it is worth doing for idle blocks only if it gains a good share.
  const bool is_cramped = 3 * capacity() < 2 * wanted || wanted == limits_.most;
  if (needed > capacity() || (std::ssize(free_) < count && is_cramped)) {
    const int64_t least = capacity() + count - std::ssize(free_);
    grow(std::min(std::max({least, 2 * capacity(), limits_.first}), wanted));
    if (needed > capacity()) grow(needed);
  }
  return needed <= capacity();
}

void BlockPool::grow(int64_t capacity) {
  const int64_t old = this->capacity();
  if (capacity <= old || !resize_(capacity)) return;
  blocks_.resize(capacity);
  // Blocks are taken from the end of the list, and neighbours are read fastest in rising order.
  const Ints added = iota(old, capacity);
  free_.insert(free_.begin(), added.rbegin(), added.rend());
}

int64_t BlockPool::take() {
  const bool evicts = free_.empty();
  const int64_t block = evicts ? idle_.front() : free_.back();
  if (evicts) {
    idle_.pop_front();
    withdraw(block);
  } else {
    free_.pop_back();
  }
  blocks_[block].references = 1;
  return block;
}

void BlockPool::retain(int64_t block) {
  if (blocks_[block].references++ == 0) idle_.erase(blocks_[block].idle_place);
}

void BlockPool::release(int64_t block) {
  Block& own = blocks_[block];
  if (--own.references > 0) return;
  if (own.entry) {
    own.idle_place = idle_.insert(idle_.end(), block);
  } else {
    free_.push_back(block);
  }
}

BlockPool::Match BlockPool::find(int64_t parent, Tokens tokens) const {
  // The children are sorted, so the best is next to where these tokens would go.
  const auto after = tree_.lower_bound({parent, Ints(tokens.begin(), tokens.end())});
  Match best;
  for (const auto child : {after, after != tree_.begin() ? std::prev(after) : tree_.end()}) {
    if (child == tree_.end() || child->first.first != parent) continue;
    const int64_t length = std::ranges::mismatch(tokens, child->first.second).in1 - tokens.begin();
    if (length > best.length) best = {child->second, length};
  }
  return best;
}

int64_t BlockPool::publish(int64_t block, int64_t parent, Tokens tokens) {
  const auto [entry, is_new] =
      tree_.try_emplace({parent, Ints(tokens.begin(), tokens.end())}, block);
  if (is_new) blocks_[block].entry = entry;
  return entry->second;
}

int64_t BlockPool::published_length(int64_t block) const {
  const auto& entry = blocks_[block].entry;
  return entry ? std::ssize((*entry)->first.second) : 0;
}

void BlockPool::withdraw(int64_t block) {
  if (const auto entry = std::exchange(blocks_[block].entry, std::nullopt)) tree_.erase(*entry);
}

}  // namespace onward::generation
