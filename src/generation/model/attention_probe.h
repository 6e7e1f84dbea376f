// Exporters spell masks and shared heads in too many ways to match. So the nodes that make them are
// run, for pasts of a few lengths, and judged by their results.
#pragma once

#include "generation/model/export_edits.h"

namespace onward::generation {

/// A CachedAttention is a node that attends over two caches.
struct CachedAttention {
  Node* node;
  Append keys;
  Append values;
  /// Unless it is null, this Where gives zeros to a query that sees no key.
  Node* guard = nullptr;
};

/// Takes ScaledAttention nodes of a model that has kTokensInput, kPositionsInput and kExtentInput.
/// Returns for each its window, or -1 if it has none. Throws unless each is plain causal attention.
Ints probe_windows(const Model& model, const std::vector<CachedAttention>& attentions,
                   int64_t context_length, const SessionConfig& session);

}  // namespace onward::generation
