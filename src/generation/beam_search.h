// Beam search for one prompt, with the results that Hugging Face's transformers gives.
#pragma once

#include <cmath>

#include "generation/scores.h"

namespace onward::generation {

class BeamSearch {
 public:
  /// A row of the next step: the row that it goes on from, and its token.
  struct Move {
    int64_t parent;
    int64_t token;
  };

  BeamSearch(const SearchOptions& options, Ints eos) : options_(options), eos_(std::move(eos)) {}

  /// Takes each row's sequence and its logarithms of probabilities: one row at first, and then one
  /// for each beam. A row that has children keeps one of them, so that its cache need not move.
  std::vector<Move> advance(std::span<const Ints> rows, std::span<const float> scores,
                            bool is_last);

  bool is_done() const { return is_done_; }
  /// Whether the row is no beam, since fewer tokens were possible than there are beams.
  bool is_dead(int64_t row) const { return sums_[row] == -HUGE_VALF; }
  /// The best first, without a closing EOS. Null if fewer have ended.
  const Ints* result(int64_t rank) const {
    return rank < std::ssize(ended_) ? &ended_[rank].second : nullptr;
  }

 private:
  float normalized(float sum) const;
  void end(float sum, Ints sequence);

  SearchOptions options_;
  Ints eos_;
  /// Of each row's logarithms.
  std::vector<float> sums_ = {0};
  std::vector<std::pair<float, Ints>> ended_;
  int64_t steps_ = 0;
  bool is_done_ = false;
};

}  // namespace onward::generation
