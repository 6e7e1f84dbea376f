// The decoder for exports whose cache cannot be paged. Each request is a batch of its own.
#pragma once

#include "generation/decoders/decoder.h"

namespace onward::generation {

/// The model must outlive the result.
std::unique_ptr<Decoder> make_contiguous_decoder(const LanguageModel& model);

}  // namespace onward::generation
