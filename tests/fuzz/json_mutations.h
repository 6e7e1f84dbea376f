// Changing JSON as such.
#pragma once

#include "base/json.h"
#include "hostile.h"

namespace onward::fuzz {

/// Returns an object in which one value, at any depth, is hostile or is left out.
Json mutated(const Json& object, Hostile& random);

}  // namespace onward::fuzz
