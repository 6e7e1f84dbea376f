/* Generating tokens, for Onward's C API. The conventions of onward.h hold. A library that was built
 * with ONWARD_GENERATION off has none of this. */
#ifndef ONWARD_GENERATION_H
#define ONWARD_GENERATION_H

#include <onward/onward.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any number of generators, in any threads, may share a model and its cache. It may be destroyed
 * before they are. */
typedef struct OnwardLanguageModel OnwardLanguageModel;
/* A generator holds one batch of sequences. It refuses a call while another thread
 * is in one. */
typedef struct OnwardGenerator OnwardGenerator;

/* `path` is a folder with genai_config.json, or with config.json and an export or safetensors; or a
 * decoder's file within one. `overlay` is JSON in the form of genai_config.json, which changes what
 * it names; {"variant": "q4"} picks an export's files, and {"quantize": "int4"} rounds safetensors
 * as they load. It and `options` may be NULL. */
ONWARD_API OnwardStatus onward_language_model_open(const char* path, const char* overlay,
                                                   const OnwardOptions* options,
                                                   OnwardLanguageModel** model);
ONWARD_API void onward_language_model_destroy(OnwardLanguageModel* model);
ONWARD_API size_t onward_language_model_context_length(const OnwardLanguageModel* model);

/* `search` is a JSON object of the search options that differ from the model's, or NULL:
 *   {"max_new_tokens": 64, "do_sample": true, "temperature": 0.7}
 * It fails, and names the setting, if the model's files ask for a search that Onward lacks or for
 * "stop_strings", which need a tokenizer. `search` can switch each of those off. */
ONWARD_API OnwardStatus onward_generator_create(const OnwardLanguageModel* model,
                                                const char* search, OnwardGenerator** generator);
ONWARD_API void onward_generator_destroy(OnwardGenerator* generator);

/* Adds `lengths[i]` tokens to row i, and runs the model. Nothing is padded. The first call decides
 * the number of rows, and with an encoder gives that its input. `options` may be NULL, here and
 * below. */
ONWARD_API OnwardStatus onward_generator_append(OnwardGenerator* generator,
                                                const OnwardRunOptions* options,
                                                const int32_t* const* rows, const size_t* lengths,
                                                size_t row_count);
/* Chooses one more token for each row, unless it is done. */
ONWARD_API OnwardStatus onward_generator_step(OnwardGenerator* generator,
                                              const OnwardRunOptions* options);
/* Gives 1 once each row has met an EOS or the length has reached its limit, and otherwise 0. */
ONWARD_API OnwardStatus onward_generator_is_done(const OnwardGenerator* generator, int* is_done);
/* Keeps the first `length` tokens, and their cache. Several rows can only go back to 0. */
ONWARD_API OnwardStatus onward_generator_rewind(OnwardGenerator* generator, size_t length);

/* Each gives a new vector of int32. The first has each row's latest token, with any EOS and padding
 * after that. A sequence has its prompt, but no closing EOS; each prompt has
 * "num_return_sequences". */
ONWARD_API OnwardStatus onward_generator_next_tokens(const OnwardGenerator* generator,
                                                     OnwardValue** tokens);
ONWARD_API OnwardStatus onward_generator_sequence(const OnwardGenerator* generator, size_t index,
                                                  OnwardValue** tokens);

/* The logits are what the next step chooses from. They are float32, of shape [rows, 1, vocabulary].
 * Each of these two makes a copy. */
ONWARD_API OnwardStatus onward_generator_get_logits(OnwardGenerator* generator,
                                                    const OnwardRunOptions* options,
                                                    OnwardValue** logits);
ONWARD_API OnwardStatus onward_generator_set_logits(OnwardGenerator* generator,
                                                    const OnwardValue* logits);

#ifdef __cplusplus
}
#endif

#endif
