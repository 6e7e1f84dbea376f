// Whisper, whose encoder hears a spectrogram and whose decoder writes what was said.
#pragma once

#include "generation/families/family.h"

namespace onward::generation {

std::shared_ptr<const Family> whisper(const Settings& config);

}  // namespace onward::generation
