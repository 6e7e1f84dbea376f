#include "generation/search_options.h"

#include <variant>

#include "generation/json.h"

namespace onward::generation {
namespace {

using O = SearchOptions;

/// Each has a cache of its own.
constexpr int64_t kMaxSequences = 1024;

struct Option {
  const char* name;
  std::variant<bool O::*, int64_t O::*, double O::*> member;
  int64_t least = 0;
  int64_t most = INT32_MAX;
};

constexpr Option kOptions[] = {
    {"batch_size", &O::batch_size, 1},
    {"chunk_size", &O::chunk_size},
    {"diversity_penalty", &O::diversity_penalty},
    {"do_sample", &O::do_sample},
    {"early_stopping", &O::early_stopping},
    {"length_penalty", &O::length_penalty, -100, 100},
    {"max_length", &O::max_length},
    {"max_new_tokens", &O::max_new_tokens, -1},
    {"min_length", &O::min_length},
    {"min_new_tokens", &O::min_new_tokens},
    {"no_repeat_ngram_size", &O::no_repeat_ngram_size},
    {"num_beams", &O::num_beams, 1, kMaxSequences},
    {"num_return_sequences", &O::num_return_sequences, 1, kMaxSequences},
    {"past_present_share_buffer", &O::past_present_share_buffer},
    {"random_seed", &O::random_seed, -1, int64_t{1} << 53},
    {"repetition_penalty", &O::repetition_penalty},
    {"temperature", &O::temperature},
    {"top_k", &O::top_k},
    {"top_p", &O::top_p, 0, 1},
};

void read(const Field& field, const Option&, bool& target) { target = field.flag_or(target); }

void read(const Field& field, const Option& option, int64_t& target) {
  target = field.integer_or(target, option.least, option.most);
}

void read(const Field& field, const Option& option, double& target) {
  target = field.number_or(target, static_cast<double>(option.least));
  require(target <= static_cast<double>(option.most), "expected '{}' to be at most {}, got {}",
          option.name, option.most, target);
}

}  // namespace

SearchOptions SearchOptions::with(std::string_view json, bool strict) const {
  Json given = parse_object(json, "the search options");
  SearchOptions result = *this;
  std::vector<std::string> names;
  for (const Option& option : kOptions) {
    std::visit([&](auto member) { read(Field(given)[option.name], option, result.*member); },
               option.member);
    given.erase(names.emplace_back(option.name));
  }
  if (strict && !given.empty()) {
    fail(ErrorCode::kInvalidArgument, "there is no search option '{}'; expected {}",
         given.begin().key(), join(names));
  }
  require(result.repetition_penalty > 0, "expected 'repetition_penalty' to be above 0; 1 is none");
  return result;
}

std::string SearchOptions::to_json() const {
  Json object;
  for (const Option& option : kOptions)
    std::visit([&](auto member) { object[option.name] = this->*member; }, option.member);
  return object.dump();
}

void SearchOptions::check(int64_t context_length) const {
  require(max_length <= context_length,
          "expected 'max_length' to be at most the model's context length, {}, got {}",
          context_length, max_length);
  require(max_length == 0 || min_length <= max_length,
          "expected 'min_length' to be at most 'max_length', {}, got {}", max_length, min_length);
  require(max_new_tokens < 0 || min_new_tokens <= max_new_tokens,
          "expected 'min_new_tokens' to be at most 'max_new_tokens', {}, got {}", max_new_tokens,
          min_new_tokens);
  require(num_beams == 1 || !samples(), "beam search does not sample; set 'do_sample' to false");
  require(samples() || num_return_sequences <= num_beams,
          "{} return sequences need as many beams, or 'do_sample'", num_return_sequences);
}

}  // namespace onward::generation
