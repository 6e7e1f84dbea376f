// Nodes that a plug-in claims, and then fails on or gets wrong. They are not offered to it.
#pragma once

#include "graph/graph.h"

namespace onward::ort {

/// Says what the provider's kernel lacks for this node, or returns an empty string.
std::string_view known_gap(std::string_view provider, const Node& node);

}  // namespace onward::ort
