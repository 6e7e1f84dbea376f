// Handing graphs to other runtimes: in a file, or to a provider that compiles regions.
#pragma once

#include "runtime/session.h"

namespace onward {

/// Decomposes the operators that a runtime which reads the original model may not know.
void expand_for_other_runtimes(Graph& graph, const Metadata& metadata);

/// Shows the graph to the providers that compile regions, while it is still much as the file has
/// it. Their private operators are added to its registry.
void offer_regions(Graph& graph, const Metadata& metadata, const SessionConfig& config);

}  // namespace onward
