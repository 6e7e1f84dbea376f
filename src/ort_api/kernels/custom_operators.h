// Custom operators that were built for onnxruntime.
#pragma once

#include "base/system/shared_library.h"
#include "ort_api/objects/options.h"

namespace onward::ort {

/// Takes those of the domains' operators that run on the CPU. Throws if one is declared wrongly.
std::vector<UserOperator> custom_operators(std::span<const OrtCustomOpDomain> domains);

/// Adds the operators of a library that was built with onward/operator.h, or for onnxruntime. The
/// library then stays loaded.
void add_operator_library(frontend::Options& options, const std::filesystem::path& path);

}  // namespace onward::ort
