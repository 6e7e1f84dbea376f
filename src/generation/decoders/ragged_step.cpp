#include "generation/decoders/ragged_step.h"

#include <bit>

namespace onward::generation {
namespace {

/// Each width of a table takes a plan, so few widths are used.
int64_t bucketed_width(size_t width) {
  return static_cast<int64_t>(std::bit_ceil(std::max<size_t>(width, 8)));
}

}  // namespace

void RaggedStep::add(const PagedSequence& sequence, Tokens more, int64_t scored,
                     std::span<const Draw> draws) {
  spans_.push_back({std::ssize(tokens_), std::ssize(more), sequence.length()});
  states_.insert(states_.end(), {sequence.state, sequence.next_state});
  tables_.push_back(&sequence.blocks);
  int64_t position = sequence.length();
  for (const int64_t token : more) {
    if (position >= scored) {
      picked_.push_back(std::ssize(tokens_));
      draws_.push_back(draws.empty() ? nullptr : &draws[position - scored]);
    }
    tokens_.push_back(token);
    adapters_.push_back(sequence.adapter);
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
    spans_.push_back({i, 1, positions_.back()});
    picked_.push_back(i);
  }
  slots_.resize(padded, -1);
  states_.resize(2 * padded, -1);
  tokens_.resize(padded, tokens_.back());
  adapters_.resize(padded, adapters_.back());
  positions_.resize(padded, positions_.back());
  tables_.resize(padded, tables_.back());
  draws_.resize(padded, draws_.back());
}

void RaggedStep::feed(Feeds& feeds) const {
  feeds.add(kTokensInput, [&] { return Tensor::of(tokens_); });
  feeds.add(kPositionsInput, [&] { return Tensor::of(positions_); });
  feeds.add(kAdaptersInput, [&] { return Tensor::of(adapters_, {std::ssize(adapters_), 1}); });
  feeds.add(kSlotsInput, [&] { return Tensor::of(slots_); });
  feeds.add(kSpansInput, [&] {
    Tensor all(DType::kInt64, {std::ssize(spans_), 3});
    std::ranges::copy(spans_, all.data<ops::TokenSpan>());
    return all;
  });
  feeds.add(kStateSlotsInput, [&] { return Tensor::of(states_, {std::ssize(tables_), 2}); });
  feeds.add(kLogitPositionsInput, [&] { return Tensor::of(picked_); });
  feeds.add(kBlockTablesInput, [&] { return block_tables(); });
  feeds.add(kQueryTokensInput, [&] { return query_tokens(); });
  feeds.add(kQueryPlacesInput, [&] { return query_places(); });
  feeds.add(kFilledSlotsInput, [&] { return filled_slots(); });
  feeds.add(kDrawsInput, [&] { return draw_settings(); });
  feeds.add(kEditsInput, [&] { return score_edits(); });
}

/// For each head, a slot has a score for each query, and about 256 numbers of keys and values.
int64_t RaggedStep::gathered_size() const {
  return std::ssize(spans_) * table_width() * ops::kBlockSlots * (longest_span() + 256);
}

int64_t RaggedStep::table_width() const {
  int64_t width = 0;
  for (const Ints* table : tables_) width = std::max(width, bucketed_width(table->size()));
  return width;
}

int64_t RaggedStep::longest_span() const {
  return std::ranges::max(spans_, {}, &ops::TokenSpan::count).count;
}

/// A short span repeats its last token.
Tensor RaggedStep::query_tokens() const {
  const int64_t longest = longest_span();
  Ints all;
  for (const ops::TokenSpan& span : spans_) {
    for (int64_t i = 0; i < longest; ++i) all.push_back(span.first + std::min(i, span.count - 1));
  }
  return Tensor::of(all, {std::ssize(spans_), longest});
}

Tensor RaggedStep::query_places() const {
  const int64_t longest = longest_span();
  Ints all;
  for (int64_t row = 0; row < std::ssize(spans_); ++row) {
    for (int64_t i = 0; i < spans_[row].count; ++i) all.push_back(row * longest + i);
  }
  return Tensor::of(all);
}

Tensor RaggedStep::filled_slots() const {
  const int64_t slots = table_width() * ops::kBlockSlots;
  Tensor all = Tensor::zeros(DType::kBool, {std::ssize(spans_), slots});
  for (int64_t row = 0; row < std::ssize(spans_); ++row)
    std::fill_n(all.data<bool>() + row * slots, spans_[row].position + spans_[row].count, true);
  return all;
}

Tensor RaggedStep::block_tables() const {
  const int64_t width = table_width();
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
