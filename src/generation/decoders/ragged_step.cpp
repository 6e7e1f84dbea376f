#include "generation/decoders/ragged_step.h"

#include <bit>

#include "ops/attention/paged_attention.h"

namespace onward::generation {
namespace {

/// Each width of a table takes a plan, so few widths are used.
int64_t bucketed_width(size_t width) {
  return static_cast<int64_t>(std::bit_ceil(std::max<size_t>(width, 8)));
}

}  // namespace

void RaggedStep::add(const PagedSequence& sequence, Tokens more, int64_t scored,
                     std::span<const Draw> draws) {
  spans_.insert(spans_.end(), {std::ssize(tokens_), std::ssize(more), sequence.length()});
  states_.insert(states_.end(), {sequence.state, sequence.next_state});
  tables_.push_back(&sequence.blocks);
  int64_t position = sequence.length();
  for (const int64_t token : more) {
    if (position >= scored) {
      picked_.push_back(std::ssize(tokens_));
      draws_.push_back(draws.empty() ? nullptr : &draws[position - scored]);
    }
    tokens_.push_back(token);
    slots_.push_back(sequence.blocks[position / ops::kBlockSlots] * ops::kBlockSlots +
                     position % ops::kBlockSlots);
    positions_.push_back(position++);
  }
}

/// The numbers are 1, 2, 4 and the multiples of 8. A repeat reads what the last token does, and
/// writes nothing.
void RaggedStep::pad() {
  const int64_t count = std::ssize(tokens_);
  if (count != std::ssize(tables_) || count != logit_count()) return;
  const int64_t padded =
      count <= 4 ? static_cast<int64_t>(std::bit_ceil(tokens_.size())) : round_up(count, 8);
  for (int64_t i = count; i < padded; ++i) {
    spans_.insert(spans_.end(), {i, 1, positions_.back()});
    picked_.push_back(i);
  }
  slots_.resize(padded, -1);
  states_.resize(2 * padded, -1);
  tokens_.resize(padded, tokens_.back());
  positions_.resize(padded, positions_.back());
  tables_.resize(padded, tables_.back());
  draws_.resize(padded, draws_.back());
}

void RaggedStep::feed(Feeds& feeds) const {
  feeds.add(kTokensInput, [&] { return Tensor::of(tokens_); });
  feeds.add(kPositionsInput, [&] { return Tensor::of(positions_); });
  feeds.add(kSlotsInput, [&] { return Tensor::of(slots_); });
  feeds.add(kSpansInput, [&] { return Tensor::of(spans_, {std::ssize(tables_), 3}); });
  feeds.add(kStateSlotsInput, [&] { return Tensor::of(states_, {std::ssize(tables_), 2}); });
  feeds.add(kLogitPositionsInput, [&] { return Tensor::of(picked_); });
  feeds.add(kBlockTablesInput, [&] { return block_tables(); });
  feeds.add(kDrawsInput, [&] { return draw_settings(); });
  feeds.add(kEditsInput, [&] { return score_edits(); });
}

Tensor RaggedStep::block_tables() const {
  int64_t width = 0;
  for (const Ints* table : tables_) width = std::max(width, bucketed_width(table->size()));
  Tensor all = Tensor::zeros(DType::kInt64, {std::ssize(tables_), width});
  for (size_t i = 0; i < tables_.size(); ++i)
    std::ranges::copy(*tables_[i], all.data<int64_t>() + i * width);
  return all;
}

Tensor RaggedStep::draw_settings() const {
  Tensor all(DType::kFloat32, {logit_count(), sizeof(ops::TokenDraw) / sizeof(float)});
  std::ranges::transform(draws_, all.data<ops::TokenDraw>(), [](const Draw* draw) {
    return draw != nullptr ? draw->settings : ops::TokenDraw();
  });
  return all;
}

Tensor RaggedStep::score_edits() const {
  int64_t width = bucketed_width(0);
  for (const Draw* draw : draws_) {
    if (draw != nullptr) width = std::max(width, bucketed_width(draw->edits.size()));
  }
  Tensor all(DType::kFloat32, {logit_count(), width, sizeof(ops::ScoreEdit) / sizeof(float)});
  std::fill_n(all.data<ops::ScoreEdit>(), logit_count() * width, ops::ScoreEdit());
  for (size_t i = 0; i < draws_.size(); ++i) {
    if (draws_[i] != nullptr)
      std::ranges::copy(draws_[i]->edits, all.data<ops::ScoreEdit>() + i * width);
  }
  return all;
}

}  // namespace onward::generation
