#include "generation/model/model_search.h"

namespace onward::generation {

Json search_in_generation_config(const Json& config) {
  Json search = Json::Object();
  for (const std::string& name : SearchOptions::transformers_names()) {
    const Json& value = config[name];
    if (!value.is_null() && value != HUGE_VAL) search.set(name, value);
  }
  if (search.contains("max_new_tokens")) search.erase("max_length");
  if (search.contains("min_new_tokens")) search.erase("min_length");
  // In transformers a top_p of 0 keeps only the best token, but in genai_config.json it keeps all.
  if (search["top_p"] == 0) search.set("top_k", 1);
  return search;
}

Json search_in_model_config(Json config) {
  // Old versions of transformers wrote their own default into each config.
  if (config["max_length"] == 20) config.erase("max_length");
  if (config["force_bos_token_to_be_generated"] == true)
    config.set("forced_bos_token_id", config["bos_token_id"]);
  return search_in_generation_config(config);
}

Json without_builders_constants(Json search, const Json& context_length) {
  const Json::Object constants = {{"early_stopping", true},       {"length_penalty", 1},
                                  {"max_length", context_length}, {"min_length", 0},
                                  {"no_repeat_ngram_size", 0},    {"num_beams", 1},
                                  {"num_return_sequences", 1},    {"repetition_penalty", 1}};
  for (const auto& [key, constant] : constants) {
    if (search[key] == constant) search.erase(key);
  }
  return search;
}

}  // namespace onward::generation
