#include "generation/beam_search.h"

#include <algorithm>

namespace onward::generation {

float BeamSearch::normalized(float sum) const {
  return sum / static_cast<float>(std::pow(static_cast<double>(steps_), options_.length_penalty));
}

void BeamSearch::end(float sum, Ints sequence) {
  const float score = normalized(sum);
  const auto worse =
      std::ranges::find_if(ended_, [&](const auto& each) { return each.first < score; });
  ended_.emplace(worse, score, std::move(sequence));
  if (std::ssize(ended_) > options_.num_beams) ended_.pop_back();
}

std::vector<BeamSearch::Move> BeamSearch::advance(std::span<const Ints> rows,
                                                  std::span<const float> scores, bool is_last) {
  const int64_t beams = options_.num_beams;
  const int64_t width = std::ssize(scores) / std::ssize(rows);
  // Enough are left to go on even if each beam's best tokens all end it.
  const int64_t wanted = beams * std::max<int64_t>(2, 1 + std::ssize(eos_));
  std::vector<Scored> candidates;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    if (is_dead(row)) continue;
    for (const auto& [score, token] : best_of(scores.subspan(row * width, width), wanted))
      candidates.push_back({sums_[row] + score, row * width + token});
  }
  std::sort(candidates.begin(), candidates.end());

  ++steps_;
  std::vector<Scored> running;
  for (int64_t rank = 0; rank < std::ssize(candidates) && std::ssize(running) < beams; ++rank) {
    const auto [sum, index] = candidates[rank];
    const bool is_eos = std::ranges::count(eos_, index % width) > 0;
    if (!is_eos) running.push_back(candidates[rank]);
    if ((!is_eos && !is_last) || rank >= beams) continue;
    Ints sequence = rows[index / width];
    if (!is_eos) sequence.push_back(index % width);
    end(sum, std::move(sequence));
  }
  is_done_ = is_last || running.empty() ||
             (std::ssize(ended_) == beams &&
              (options_.early_stopping || normalized(running[0].score) <= ended_.back().first));

  std::vector<Move> moves(beams, {-1, 0});
  sums_.assign(beams, -HUGE_VALF);
  const auto place = [&](int64_t row, const Scored& beam) {
    moves[row] = {beam.index / width, beam.index % width};
    sums_[row] = beam.score;
  };
  std::erase_if(running, [&](const Scored& beam) {
    const bool stays = moves[beam.index / width].parent < 0;
    if (stays) place(beam.index / width, beam);
    return stays;
  });
  for (int64_t row = 0, next = 0; row < beams; ++row) {
    if (moves[row].parent >= 0) continue;
    moves[row].parent = row < std::ssize(rows) ? row : 0;
    if (next < std::ssize(running)) place(row, running[next++]);
  }
  return moves;
}

}  // namespace onward::generation
