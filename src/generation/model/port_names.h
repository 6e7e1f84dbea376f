// What exporters' names for inputs and outputs mean.
#pragma once

#include "generation/model/config.h"
#include "generation/model/step_layout.h"

namespace onward::generation {

constexpr const char* kEncoderStates = "encoder_hidden_states";
constexpr const char* kEncoderMask = "encoder_attention_mask";

/// Throws, listing those there are, if there is none of that name. `kind` is "input" or "output".
const Port* require_port(const std::vector<Port>& ports, std::string_view name,
                         std::string_view kind);

/// Returns the name of the output that updates an input of the past, or an empty string for any
/// other input.
std::string present_of(const std::string& input, const PortNames& names);

/// Returns whether an input of the decoder is one that the model's encoder supplies.
bool comes_from_encoder(std::string_view input);

/// Describes a past that each step replaces whole. Its first shape follows from the names of its
/// dimensions.
Cache whole_cache(const Port& past, const Config& config);

}  // namespace onward::generation
