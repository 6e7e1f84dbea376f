// Adding providers to a session's options.
#pragma once

#include "ort_api/objects/options.h"

namespace onward::ort {

/// Takes a provider's full name, or onnxruntime's short one such as "CUDA". Throws if the provider
/// does not work here, which is how programs learn that they must do without it.
void append_provider(OrtSessionOptions& options, const std::string& name, ProviderOptions own);

/// Does that for a provider that takes only a `device_id`, as a slot of the table would.
OrtStatus* append_device(OrtSessionOptions* options, const char* provider, int device_id);

}  // namespace onward::ort
