#include "generation/decoders/state_pool.h"

#include "generation/decoders/decoder.h"

namespace onward::generation {
namespace {

bool starts_with(Tokens tokens, const StatePool::Snapshot& snapshot) {
  return common_prefix(tokens, snapshot.tokens) == std::ssize(snapshot.tokens);
}

}  // namespace

int64_t StatePool::referenced() const {
  return slots_.referenced() - std::ranges::count_if(snapshots_, [&](const Snapshot& each) {
           return !slots_.is_shared(each.slot);
         });
}

int64_t StatePool::take() {
  while (!slots_.make_available(1)) {
    if (snapshots_.empty()) return -1;
    drop_oldest();
  }
  return slots_.take();
}

void StatePool::retain(int64_t slot) {
  if (slot >= 0) slots_.retain(slot);
}

void StatePool::release(int64_t slot) {
  if (slot >= 0) slots_.release(slot);
}

void StatePool::drop_oldest() {
  slots_.release(snapshots_.front().slot);
  snapshots_.pop_front();
}

void StatePool::keep(Snapshot snapshot) {
  slots_.retain(snapshot.slot);
  std::erase_if(snapshots_, [&](const Snapshot& old) {
    const bool is_replaced = starts_with(snapshot.tokens, old) &&
                             (!old.is_of_prompt || old.tokens.size() == snapshot.tokens.size());
    if (is_replaced) slots_.release(old.slot);
    return is_replaced;
  });
  snapshots_.push_back(std::move(snapshot));
  if (std::ssize(snapshots_) > most_snapshots_) drop_oldest();
}

const StatePool::Snapshot* StatePool::find(Tokens tokens) {
  const auto worth = [&](const Snapshot& each) {
    return starts_with(tokens, each) ? each.tokens.size() : 0;
  };
  const auto best = std::ranges::max_element(snapshots_, {}, worth);
  if (best == snapshots_.end() || worth(*best) == 0) return nullptr;
  snapshots_.splice(snapshots_.end(), snapshots_, best);
  return &*best;
}

}  // namespace onward::generation
