// A plug-in that was built for onnxruntime, as one of Onward's providers.
#pragma once

#include "ort_api/plug_ins/factory.h"

namespace onward::ort {

std::shared_ptr<const Provider> make_plug_in_provider(Factory& factory,
                                                      const ProviderOptions& options);

/// Passes options that may change between runs to each plug-in among a session's providers.
void set_dynamic_options(const Providers& providers, const Entries& options);

}  // namespace onward::ort
