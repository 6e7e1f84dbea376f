// Models for the tests of the public API, whose names would clash with the engine's own.
#pragma once

#include <filesystem>

namespace api_models {

/// This model computes y = Relu(x * w) and shape = Shape(x), for x of [batch, 3] and w = [1, 2, 3].
std::filesystem::path layer();
/// Gives back its inputs: `words`, which are strings, and the sequence `list`.
std::filesystem::path echo();
/// Returns a folder for generation, whose model says that one of 8 tokens is followed by the next.
/// 7 is its EOS.
std::filesystem::path counter();
/// This model is a Loop that never ends. It has no inputs.
std::filesystem::path endless();

}  // namespace api_models
