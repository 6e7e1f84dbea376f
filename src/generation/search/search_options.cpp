#include "generation/search/search_options.h"

#include <algorithm>
#include <optional>
#include <variant>

#include "base/json.h"

namespace onward::generation {
namespace {

using O = SearchOptions;
using Names = std::vector<std::string>;
using Biases = decltype(O::sequence_bias);
using TokenBiases = decltype(O::logit_bias);
using Decay = decltype(O::exponential_decay_length_penalty);

/// Beams and returned sequences are limited, since each has a cache of its own.
constexpr int64_t kMaxSequences = 1024;

struct Option {
  const char* name;
  std::variant<bool O::*, int64_t O::*, double O::*, std::string O::*, Ints O::*,
               std::vector<Ints> O::*, Names O::*, Biases O::*, TokenBiases O::*, Decay O::*,
               EarlyStopping O::*>
      member;
  int64_t least = 0;
  int64_t most = INT32_MAX;
};

constexpr Option kOptions[] = {
    {"adapter", &O::adapter},
    {"bad_words_ids", &O::bad_words_ids},
    {"batch_size", &O::batch_size, 1},
    {"begin_suppress_tokens", &O::begin_suppress_tokens},
    {"chunk_size", &O::chunk_size},
    {"diversity_penalty", &O::diversity_penalty},
    {"do_sample", &O::do_sample},
    {"early_stopping", &O::early_stopping},
    {"encoder_no_repeat_ngram_size", &O::encoder_no_repeat_ngram_size},
    {"encoder_repetition_penalty", &O::encoder_repetition_penalty},
    {"epsilon_cutoff", &O::epsilon_cutoff},
    {"eta_cutoff", &O::eta_cutoff},
    {"exponential_decay_length_penalty", &O::exponential_decay_length_penalty},
    {"first_timestamp_token_id", &O::first_timestamp_token_id, -1},
    {"forced_bos_token_id", &O::forced_bos_token_id},
    {"forced_eos_token_id", &O::forced_eos_token_id},
    {"frequency_penalty", &O::frequency_penalty, -100, 100},
    {"length_penalty", &O::length_penalty, -100, 100},
    {"logit_bias", &O::logit_bias},
    {"logprobs", &O::logprobs, -1, 1024},
    {"max_length", &O::max_length},
    {"max_new_tokens", &O::max_new_tokens, -1},
    {"max_time", &O::max_time},
    {"min_length", &O::min_length},
    {"min_new_tokens", &O::min_new_tokens},
    {"min_p", &O::min_p, 0, 1},
    {"no_repeat_ngram_size", &O::no_repeat_ngram_size},
    {"num_beams", &O::num_beams, 1, kMaxSequences},
    {"num_return_sequences", &O::num_return_sequences, 1, kMaxSequences},
    {"past_present_share_buffer", &O::past_present_share_buffer},
    {"presence_penalty", &O::presence_penalty, -100, 100},
    {"prompt_lookup_num_tokens", &O::prompt_lookup_num_tokens},
    {"random_seed", &O::random_seed, -1, int64_t{1} << 53},
    {"remove_invalid_values", &O::remove_invalid_values},
    {"renormalize_logits", &O::renormalize_logits},
    {"repetition_penalty", &O::repetition_penalty},
    {"sequence_bias", &O::sequence_bias},
    {"stop_strings", &O::stop_strings},
    {"suppress_tokens", &O::suppress_tokens},
    {"temperature", &O::temperature},
    {"top_h", &O::top_h, 0, 1},
    {"top_k", &O::top_k},
    {"top_p", &O::top_p, 0, 1},
    {"typical_p", &O::typical_p},
};

/// An Unsupported is a setting of transformers that Onward lacks.
struct Unsupported {
  const char* name;
  const char* method;
  /// False and an empty list switch it off, and so does this number.
  std::optional<int> neutral = {};
  /// Says whether transformers would use the setting in this search.
  bool (*applies)(const O&) = [](const O&) { return true; };
};

constexpr Unsupported kUnsupported[] = {
    {"constraints", "constrained beam search"},
    {"dola_layers", "DoLa decoding", {}, [](const O& o) { return o.num_beams == 1; }},
    {"force_words_ids", "constrained beam search"},
    {"forced_decoder_ids", "tokens at fixed places"},
    {"guidance_scale", "classifier-free guidance", 1},
    {"num_beam_groups", "group beam search", 1, [](const O& o) { return o.num_beams > 1; }},
    {"penalty_alpha", "contrastive search", 0,
     [](const O& o) { return o.num_beams == 1 && !o.do_sample && o.top_k > 1; }},
    {"token_healing", "token healing", 0},
    {"watermarking_config", "a watermark"},
};

Names all_names() {
  Names names;
  for (const Option& option : kOptions) names.emplace_back(option.name);
  for (const Unsupported& setting : kUnsupported) names.emplace_back(setting.name);
  return names;
}

void read(const JsonField& field, const Option&, bool& target) { target = field.flag_or(target); }

void read(const JsonField& field, const Option& option, int64_t& target) {
  target = field.integer_or(target, option.least, option.most);
}

void read(const JsonField& field, const Option& option, double& target) {
  target = field.number_or(target, static_cast<double>(option.least));
  require(target <= static_cast<double>(option.most), "expected '{}' to be at most {}, got {}",
          option.name, option.most, target);
}

void read(const JsonField& field, const Option&, std::string& target) {
  target = field.string_or(target);
}

void read(const JsonField& field, const Option&, Ints& target) { target = read_tokens(field); }

void read(const JsonField& field, const Option&, std::vector<Ints>& target) {
  constexpr std::string_view kForm = "a list of lists of tokens, such as [[5], [7, 8]]";
  target.clear();
  for (const JsonField& word : field.items(kForm)) {
    field.expect(!word.json().items().empty(), kForm);
    target.push_back(read_tokens(word));
  }
}

void read(const JsonField& field, const Option&, Names& target) {
  constexpr std::string_view kForm = "a string that is not empty, or a list of them";
  target.clear();
  field.expect(field.json().is_string() || field.json().is_list(), kForm);
  for (const JsonField& item : field.one_or_many())
    field.expect(!target.emplace_back(item.string_or("")).empty(), kForm);
}

void read(const JsonField& field, const Option&, Biases& target) {
  constexpr std::string_view kForm = "a list of tokens with biases, such as [[[7, 8], -2.5]]";
  target.clear();
  for (const JsonField& item : field.items(kForm)) {
    const std::vector<JsonField> pair = item.items(kForm);
    field.expect(pair.size() == 2 && !pair[0].json().items().empty() && pair[1].json().is_number(),
                 kForm);
    target[read_tokens(pair[0])] = pair[1].number_or(0, -HUGE_VAL);
  }
}

void read(const JsonField& field, const Option&, TokenBiases& target) {
  constexpr std::string_view kForm = "a bias for each of some tokens, such as [[7, -2.5]]";
  target.clear();
  for (const JsonField& item : field.items(kForm)) {
    const std::vector<JsonField> pair = item.items(kForm);
    field.expect(pair.size() == 2 && pair[0].json().is_integer() && pair[1].json().is_number(),
                 kForm);
    target[pair[0].integer_or(0, 0)] = pair[1].number_or(0, -HUGE_VAL);
  }
}

void read(const JsonField& field, const Option&, Decay& target) {
  constexpr std::string_view kForm = "a start and a factor, such as [15, 1.6]";
  const std::vector<JsonField> pair = field.items(kForm);
  field.expect(pair.empty() || pair.size() == 2, kForm);
  target = pair.empty() ? Decay(0, 1) : Decay(pair[0].integer_or(0, 0), pair[1].number_or(1, 0));
}

void read(const JsonField& field, const Option&, EarlyStopping& target) {
  target = field.json() == "never" ? EarlyStopping::kNever
           : field.flag_or(false)  ? EarlyStopping::kYes
                                   : EarlyStopping::kNo;
}

template <class T>
Json write(const T& value) {
  return value;
}

template <class Key>
Json write(const std::map<Key, double>& biases) {
  Json::List pairs;
  for (const auto& [tokens, bias] : biases) pairs.emplace_back(Json::List{tokens, bias});
  return pairs;
}

Json write(const Decay& decay) { return Json::List{decay.first, decay.second}; }

Json write(EarlyStopping rule) {
  return rule == EarlyStopping::kNever ? Json("never") : Json(rule == EarlyStopping::kYes);
}

}  // namespace

Ints read_tokens(const JsonField& field) {
  Ints tokens;
  for (const JsonField& item : field.one_or_many()) {
    field.expect(item.json().is_number(), "a token's id, or a list of them");
    tokens.push_back(item.integer_or(0, 0));
  }
  return tokens;
}

Names SearchOptions::transformers_names() {
  Names names = all_names();
  for (const char* own :
       {"adapter", "batch_size", "chunk_size", "first_timestamp_token_id", "frequency_penalty",
        "logit_bias", "logprobs", "past_present_share_buffer", "presence_penalty",
        "prompt_lookup_num_tokens", "random_seed"})
    std::erase(names, own);
  return names;
}

SearchOptions SearchOptions::with(std::string_view json) const {
  const Json given = Json::parse_object(json, "the search options");
  const Names names = all_names();
  for (const auto& [key, value] : given.members()) {
    require(std::ranges::count(names, key) > 0, "there is no search option '{}'; expected {}", key,
            join(Names(names.begin(), names.begin() + std::ssize(kOptions))));
  }
  return with_known(JsonField(given));
}

SearchOptions SearchOptions::with_known(const JsonField& given) const {
  SearchOptions result = *this;
  if (maximum_origin == Origin::kModel && (given["max_length"] || given["max_new_tokens"])) {
    result.max_length = 0;
    result.max_new_tokens = -1;
    result.maximum_origin = Origin::kCaller;
  }
  if (minimum_origin == Origin::kModel && (given["min_length"] || given["min_new_tokens"])) {
    result.min_length = result.min_new_tokens = 0;
    result.minimum_origin = Origin::kCaller;
  }
  for (const Option& option : kOptions) {
    if (const JsonField field = given[option.name])
      std::visit([&](auto member) { read(field, option, result.*member); }, option.member);
  }
  for (const Unsupported& setting : kUnsupported) {
    const Json& value = given[setting.name].json();
    if (value == false || value == Json::List() || (setting.neutral && value == *setting.neutral)) {
      result.unsupported.erase(setting.name);
    } else if (!value.is_null()) {
      result.unsupported.insert(setting.name);
    }
  }
  require(result.repetition_penalty > 0, "expected 'repetition_penalty' to be above 0; 1 is none");
  require(result.encoder_repetition_penalty > 0,
          "expected 'encoder_repetition_penalty' to be above 0; 1 is none");
  return result;
}

std::string SearchOptions::to_json() const {
  Json object;
  for (const Option& option : kOptions)
    std::visit([&](auto member) { object.set(option.name, write(this->*member)); }, option.member);
  return object.dump();
}

void SearchOptions::check(int64_t context_length) const {
  for (const Unsupported& setting : kUnsupported) {
    if (!unsupported.contains(setting.name) || !setting.applies(*this)) continue;
    fail(ErrorCode::kNotImplemented,
         "the setting '{}' asks for {}, which Onward lacks; to generate without that, set the "
         "search option '{}' to false",
         setting.name, setting.method, setting.name);
  }
  require(max_length <= context_length,
          "expected 'max_length' to be at most the model's context length, {}, got {}",
          context_length, max_length);
  if (minimum_origin == Origin::kCaller) {
    require(max_length == 0 || min_length <= max_length,
            "expected 'min_length' to be at most 'max_length', {}, got {}", max_length, min_length);
    require(max_new_tokens < 0 || min_new_tokens <= max_new_tokens,
            "expected 'min_new_tokens' to be at most 'max_new_tokens', {}, got {}", max_new_tokens,
            min_new_tokens);
  }
  require(num_beams == 1 || !samples(),
          "beam search does not sample; set 'do_sample' to false, or 'num_beams' to 1");
  require(num_beams == 1 || logprobs < 0, "beam search gives no 'logprobs'; set 'num_beams' to 1");
  require(samples() || num_return_sequences <= num_beams,
          "{} return sequences need as many beams, or 'do_sample'; or set 'num_return_sequences' "
          "to 1",
          num_return_sequences);
}

}  // namespace onward::generation
