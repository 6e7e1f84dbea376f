#include "generation/search/beam_search.h"

#include <algorithm>

namespace onward::generation {
namespace {

/// As in transformers, a sum this low means that the sequence is impossible.
constexpr float kImpossible = -1e9F;

}  // namespace

float BeamSearch::normalized(float sum, int64_t length) const {
  return sum / static_cast<float>(std::pow(static_cast<double>(length), length_penalty_));
}

bool BeamSearch::is_hopeless(float sum) const {
  if (std::ssize(ended_) < beams_) return false;
  const bool gains_by_growing = early_stopping_ == EarlyStopping::kNever && length_penalty_ > 0;
  return early_stopping_ == EarlyStopping::kYes ||
         normalized(sum, gains_by_growing ? room_ : steps_) <= ended_.back().first;
}

void BeamSearch::end(float sum, Ints sequence) {
  const float score = normalized(sum, steps_);
  const auto worse =
      std::ranges::find_if(ended_, [&](const auto& each) { return each.first < score; });
  ended_.emplace(worse, score, std::move(sequence));
  if (std::ssize(ended_) > beams_) ended_.pop_back();
}

std::vector<BeamSearch::Move> BeamSearch::advance(std::span<const Ints> rows,
                                                  std::span<const std::span<const float>> scores,
                                                  bool is_last,
                                                  FunctionRef<bool(Tokens, int64_t)> stops) {
  const int64_t width = std::ssize(std::ranges::max(scores, {}, &std::span<const float>::size));
  // Enough are left to go on even if each beam's best tokens are all an EOS.
  const int64_t wanted = beams_ * std::max<int64_t>(2, 1 + std::ssize(eos_));
  std::vector<Scored> candidates;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    if (is_dead(row)) continue;
    for (const auto& [score, token] : best_of(scores[row], wanted)) {
      if (sums_[row] + score > kImpossible)
        candidates.push_back({sums_[row] + score, row * width + token});
    }
  }
  if (candidates.empty() && ended_.empty()) fail_without_choice();
  std::sort(candidates.begin(), candidates.end());
  candidates.resize(std::min<int64_t>(std::ssize(candidates), wanted));

  ++steps_;
  std::vector<Scored> running;
  for (int64_t rank = 0; rank < std::ssize(candidates) && std::ssize(running) < beams_; ++rank) {
    const auto [sum, index] = candidates[rank];
    const bool is_eos = std::ranges::count(eos_, index % width) > 0;
    const bool ends = is_eos || stops(rows[index / width], index % width);
    if (!ends) running.push_back(candidates[rank]);
    if ((!ends && !is_last) || rank >= beams_) continue;
    Ints sequence = rows[index / width];
    if (!is_eos) sequence.push_back(index % width);
    end(sum, std::move(sequence));
  }
  is_done_ = is_last || running.empty() || is_hopeless(running[0].score);

  std::vector<Move> moves(beams_, {-1, 0});
  sums_.assign(beams_, -HUGE_VALF);
  const auto assign = [&](int64_t row, const Scored& beam) {
    moves[row] = {beam.index / width, beam.index % width};
    sums_[row] = beam.score;
  };
  std::erase_if(running, [&](const Scored& beam) {
    const bool stays = moves[beam.index / width].parent < 0;
    if (stays) assign(beam.index / width, beam);
    return stays;
  });
  for (int64_t row = 0, next = 0; row < beams_; ++row) {
    if (moves[row].parent >= 0) continue;
    moves[row].parent = row < std::ssize(rows) ? row : 0;
    if (next < std::ssize(running)) assign(row, running[next++]);
  }
  return moves;
}

}  // namespace onward::generation
