// From safetensors to the files of an export.
#pragma once

#include "base/function_ref.h"
#include "generation/model/config.h"
#include "runtime/session.h"

namespace onward::generation {

/// Builds each graph of a config that has a family, and gives it to `save` with its file's name. An
/// adapter is merged into the weights, before those are rounded.
void convert_to_export(const Config& config, const SessionConfig& session,
                       FunctionRef<void(const Model&, const std::string&)> save);

/// Returns the genai_config.json that goes with those files.
std::string export_config(const Config& config);

}  // namespace onward::generation
