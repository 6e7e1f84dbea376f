// The decoder that computes the tokens of all requests in one ragged step.
#pragma once

#include "generation/decoders/decoder.h"

namespace onward::generation {

/// The model's step must be paged, and the model must outlive the result.
std::unique_ptr<Decoder> make_paged_decoder(const LanguageModel& model);

}  // namespace onward::generation
