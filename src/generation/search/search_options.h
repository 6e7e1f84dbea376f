// How tokens are chosen. The names are transformers', and docs/generation.md has the meanings.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "base/shape.h"

namespace onward {
class JsonField;
}  // namespace onward

namespace onward::generation {

/// Reads one token's id, or a list of them. A key that is left out gives none.
Ints read_tokens(const JsonField& field);

enum class EarlyStopping : uint8_t { kNo, kYes, kNever };

/// Says where a pair of limits on the length came from. A model's default gives way to its caller.
enum class Origin : uint8_t { kCaller, kModel };

struct SearchOptions {
  /// A value of 0 stands for the model's context length.
  int64_t max_length = 0;
  /// A value of -1 means that there is no limit.
  int64_t max_new_tokens = -1;
  Origin maximum_origin = Origin::kCaller;
  int64_t min_length = 0;
  int64_t min_new_tokens = 0;
  Origin minimum_origin = Origin::kCaller;
  double max_time = HUGE_VAL;
  std::vector<std::string> stop_strings;

  std::map<Ints, double> sequence_bias;
  std::map<int64_t, double> logit_bias;
  double encoder_repetition_penalty = 1;
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  int64_t no_repeat_ngram_size = 0;
  int64_t encoder_no_repeat_ngram_size = 0;
  std::vector<Ints> bad_words_ids;
  Ints forced_bos_token_id;
  Ints forced_eos_token_id;
  bool remove_invalid_values = false;
  /// Holds the number of new tokens after which an EOS grows likelier, and the factor for each
  /// step.
  std::pair<int64_t, double> exponential_decay_length_penalty = {0, 1};
  Ints suppress_tokens;
  Ints begin_suppress_tokens;
  /// Unless this is -1, this token and all after it are Whisper's timestamps, and follow its rules.
  int64_t first_timestamp_token_id = -1;
  bool renormalize_logits = false;

  bool do_sample = false;
  double temperature = 1;
  double top_h = 0;
  int64_t top_k = 50;
  double top_p = 0;
  double min_p = 0;
  double typical_p = 1;
  double epsilon_cutoff = 0;
  double eta_cutoff = 0;
  int64_t random_seed = -1;

  int64_t num_beams = 1;
  int64_t num_return_sequences = 1;
  double length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::kYes;

  /// Each token comes with its log-probability and this many of the likeliest, unless this is -1.
  int64_t logprobs = -1;

  /// This names one of the model's adapters, unless it is empty.
  std::string adapter;

  int64_t chunk_size = 0;
  int64_t prompt_lookup_num_tokens = 10;

  // onnxruntime-genai's configs have these, and they change nothing.
  int64_t batch_size = 1;
  double diversity_penalty = 0;
  bool past_present_share_buffer = false;

  /// Holds the settings of transformers that Onward lacks, and that are switched on.
  std::set<std::string> unsupported;

  bool samples() const { return do_sample && top_k != 1 && temperature > 0; }

  /// Returns the keys of generation_config.json that can change what is generated.
  static std::vector<std::string> transformers_names();

  /// Returns a copy with the options that a JSON object names. Throws, naming the key, if there is
  /// no such option or its value is out of range.
  SearchOptions with(std::string_view json) const;
  /// Does the same for a config file, whose unknown keys are no error.
  SearchOptions with_known(const JsonField& given) const;
  std::string to_json() const;
  /// Throws if they contradict each other or the model, or ask for a search that Onward lacks.
  void check(int64_t context_length) const;
};

}  // namespace onward::generation
