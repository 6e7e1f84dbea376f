// Changes to a model that leave it looking valid.
#pragma once

#include "hostile.h"

namespace onward::fuzz {

/// An initializer named with this and an input's name is what that input is fed.
constexpr std::string_view kFeedPrefix = "feed:";

std::string mutate_graph(std::string_view bytes, Hostile& random);
/// Appends the second model's nodes to the first's, reading one of its outputs.
std::string chain_graphs(std::string_view first, std::string_view second, Hostile& random);

}  // namespace onward::fuzz
