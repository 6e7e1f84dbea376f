#include "generation/decoders/paged_cache.h"

#include "ops/attention/paged_attention.h"

namespace onward::generation {
namespace {

using ops::kBlockSlots;

int64_t bytes_in_block(const Cache& pool) {
  return product(pool.shape) * static_cast<int64_t>(size_of(pool.dtype));
}

int64_t bytes_in_all_blocks(const std::vector<Cache>& pools) {
  int64_t total = 0;
  for (const Cache& pool : pools) total += bytes_in_block(pool);
  return total;
}

/// A pool that grows gets new plans, whose launches must be recorded again.
constexpr int64_t kFirstReplayedBlocks = 32;

/// States may take half of the cache. A sequence needs two: the one that a step reads, and the
/// next.
int64_t count_states(const Config& config, int64_t state_bytes) {
  constexpr int64_t kMost = 4096;
  return state_bytes > 0 ? std::clamp<int64_t>(cache_limit(config) / 2 / state_bytes, 2, kMost) : 0;
}

int64_t count_snapshots(int64_t state_bytes) {
  return std::clamp<int64_t>((int64_t{256} << 20) / std::max<int64_t>(state_bytes, 1), 2, 64);
}

/// A snapshot is known by its tokens alone, so only one kind of sequence may have them.
bool has_snapshots(const PagedSequence& sequence) { return sequence.root() == -1; }

int64_t parent_of(const PagedSequence& sequence, int64_t index) {
  return index > 0 ? sequence.blocks[index - 1] : sequence.root();
}

/// Returns those of the tokens that belong in the block with this index.
Tokens tokens_in(Tokens tokens, int64_t index) {
  const Tokens rest = tokens.subspan(index * kBlockSlots);
  return rest.first(std::min<size_t>(rest.size(), kBlockSlots));
}

}  // namespace

PagedCache::PagedCache(const LanguageModel& model)
    : layout_(&model.layout()),
      environment_(&model.step().environment()),
      block_bytes_(std::max<int64_t>(bytes_in_all_blocks(layout_->caches), 1)),
      state_bytes_(bytes_in_all_blocks(layout_->states)),
      most_states_(count_states(model.config(), state_bytes_)),
      most_blocks_((cache_limit(model.config()) - most_states_ * state_bytes_) / block_bytes_),
      pool_({most_blocks_,
             model.config().cache_size > 0
                 ? most_blocks_
                 : least_retention(block_bytes_ / kBlockSlots) / block_bytes_,
             layout_->is_replayed ? kFirstReplayedBlocks : 0},
            [this](int64_t blocks) { return resize(layout_->caches, pool_.capacity(), blocks); }),
      states_(most_states_, count_snapshots(state_bytes_), [this](int64_t slots) {
        return resize(layout_->states, states_.capacity(), slots);
      }) {
  require(most_blocks_ > 0,
          "the cache may take {} bytes, but its first {} tokens need {}; raise the cache's size",
          cache_limit(model.config()), kBlockSlots, block_bytes_ + 2 * state_bytes_);
  for (const std::vector<Cache>* pools : {&layout_->caches, &layout_->states}) {
    for (const Cache& pool : *pools) {
      Shape shape = pool.shape;
      shape[0] = 0;
      state_.set(pool.name, Tensor(pool.dtype, std::move(shape)));
    }
  }
}

CacheUsage PagedCache::usage() const {
  return {pool_.referenced() * block_bytes_ + states_.referenced() * state_bytes_,
          pool_.capacity() * block_bytes_ + states_.capacity() * state_bytes_,
          most_blocks_ * block_bytes_ + most_states_ * state_bytes_};
}

/// The pools grow two at a time, so only one layer's are ever held twice. A layer's keys and values
/// must always have as many blocks as each other.
bool PagedCache::resize(const std::vector<Cache>& pools, int64_t count, int64_t wanted) {
  const auto grown = [&](const Cache& pool) {
    const Tensor& old = state_.get(pool.name);
    Shape shape = pool.shape;
    shape[0] = wanted;
    Tensor larger = allocate_cache(*environment_, old.device(), pool.dtype, std::move(shape));
    if (const auto bytes = static_cast<size_t>(count * bytes_in_block(pool))) {
      const auto stream = old.device().create_stream();
      stream->copy({larger.address(), bytes}, {old.address(), bytes}, bytes, 1);
      stream->synchronize();
    }
    return larger;
  };
  try {
    for (size_t i = 0; i < pools.size(); i += 2) {
      const Tensor keys = grown(pools[i]);
      if (i + 1 < pools.size()) state_.set(pools[i + 1].name, grown(pools[i + 1]));
      state_.set(pools[i].name, keys);
    }
  } catch (const Error& error) {
    environment_->logger().write(Severity::kInfo, "the cache cannot grow: {}", error.what());
    return false;
  }
  return true;
}

PagedSequence PagedCache::fork(const PagedSequence& parent, int64_t length) {
  if (has_states() && length < parent.length()) return {parent.is_long, parent.adapter};
  states_.retain(parent.state);
  PagedSequence child = {
      parent.is_long,
      parent.adapter,
      {parent.tokens.begin(), parent.tokens.begin() + length},
      {parent.blocks.begin(), parent.blocks.begin() + ceil_div(length, kBlockSlots)},
      parent.state};
  for (const int64_t block : child.blocks) pool_.retain(block);
  return child;
}

void PagedCache::share(PagedSequence& sequence, int64_t index, int64_t block) {
  pool_.retain(block);
  if (index == std::ssize(sequence.blocks)) return sequence.blocks.push_back(block);
  pool_.release(std::exchange(sequence.blocks[index], block));
}

Tokens PagedCache::adopt_state(PagedSequence& sequence, Tokens wanted) {
  int64_t index = sequence.length() / kBlockSlots;
  for (int64_t parent = parent_of(sequence, index); (index + 1) * kBlockSlots <= std::ssize(wanted);
       ++index) {
    const auto [block, length] = pool_.find(parent, tokens_in(wanted, index));
    if (length < kBlockSlots) break;
    parent = block;
  }
  if (index * kBlockSlots <= sequence.length()) return {};
  const StatePool::Snapshot* snapshot = states_.find(wanted.first(index * kBlockSlots));
  if (snapshot == nullptr || std::ssize(snapshot->tokens) <= sequence.length()) return {};
  states_.retain(snapshot->slot);
  states_.release(std::exchange(sequence.state, snapshot->slot));
  return wanted.first(snapshot->tokens.size());
}

void PagedCache::adopt(PagedSequence& sequence, Tokens wanted) {
  if (has_states()) wanted = has_snapshots(sequence) ? adopt_state(sequence, wanted) : Tokens();
  while (sequence.length() < std::ssize(wanted)) {
    const int64_t index = sequence.length() / kBlockSlots;
    const auto [block, length] = pool_.find(parent_of(sequence, index), tokens_in(wanted, index));
    // Part of a block would have to be copied, which is not worth giving up a block of its own for.
    if (length == 0 || (length < kBlockSlots && index < std::ssize(sequence.blocks))) return;
    share(sequence, index, block);
    sequence.tokens.insert(sequence.tokens.end(), wanted.begin() + sequence.length(),
                           wanted.begin() + index * kBlockSlots + length);
  }
}

bool PagedCache::reserve(PagedSequence& sequence, int64_t length) {
  if (has_states() && sequence.next_state < 0) sequence.next_state = states_.take();
  if ((has_states() && sequence.next_state < 0) || !make_last_writable(sequence)) return false;
  const int64_t more = ceil_div(length, kBlockSlots) - std::ssize(sequence.blocks);
  if (more > 0 && !pool_.make_available(more)) return false;
  for (int64_t i = 0; i < more; ++i) sequence.blocks.push_back(pool_.take());
  return true;
}

bool PagedCache::make_last_writable(PagedSequence& sequence) {
  const int64_t filled = sequence.length() % kBlockSlots;
  if (filled == 0) return true;
  int64_t& block = sequence.blocks[sequence.length() / kBlockSlots];
  const bool is_needed = pool_.is_shared(block) || pool_.published_length(block) > filled;
  if (is_needed && pool_.make_available(1)) {
    const int64_t copy = pool_.take();
    const int64_t original = std::exchange(block, copy);
    pool_.release(original);
    copy_block(original, copy);
    return true;
  }
  if (pool_.is_shared(block)) return false;
  // It has no children, since it is not full, or else since no block is idle.
  pool_.withdraw(block);
  return true;
}

void PagedCache::copy_block(int64_t from, int64_t to) {
  Run run(*environment_, {});
  for (const Cache& pool : layout_->caches) {
    const Tensor& tensor = state_.get(pool.name);
    const auto bytes = static_cast<size_t>(bytes_in_block(pool));
    run.stream(tensor.device())
        .copy({tensor.address() + to * bytes, bytes}, {tensor.address() + from * bytes, bytes},
              bytes, 1);
  }
  run.synchronize();
}

void PagedCache::append(PagedSequence& sequence, Tokens tokens) {
  int64_t index = sequence.length() / kBlockSlots;
  sequence.tokens.insert(sequence.tokens.end(), tokens.begin(), tokens.end());
  for (; index < sequence.length() / kBlockSlots; ++index) {
    share(sequence, index,
          pool_.publish(sequence.blocks[index], parent_of(sequence, index),
                        tokens_in(sequence.tokens, index)));
  }
  if (!has_states() || tokens.empty()) return;
  states_.release(std::exchange(sequence.state, std::exchange(sequence.next_state, -1)));
  if (sequence.length() % kBlockSlots == 0 && has_snapshots(sequence))
    states_.keep({sequence.tokens, sequence.state, tokens.size() > 1});
}

void PagedCache::release(PagedSequence& sequence, bool is_final) {
  const int64_t index = sequence.length() / kBlockSlots;
  if (is_final && sequence.length() % kBlockSlots != 0 &&
      pool_.published_length(sequence.blocks[index]) == 0) {
    pool_.publish(sequence.blocks[index], parent_of(sequence, index),
                  tokens_in(sequence.tokens, index));
  }
  for (; !sequence.blocks.empty(); sequence.blocks.pop_back())
    pool_.release(sequence.blocks.back());
  sequence.tokens.clear();
  for (int64_t* slot : {&sequence.state, &sequence.next_state})
    states_.release(std::exchange(*slot, -1));
}

}  // namespace onward::generation
