#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/function_ref.h"

namespace onward::os {

/// Calls `work` in a fork of this process, so that nothing of it lasts but its result. There is no
/// result if it throws, crashes or outlasts `limit`. Where no fork can be had, this process calls
/// it.
std::optional<std::string> in_child_process(FunctionRef<std::string()> work,
                                            std::chrono::milliseconds limit);

}  // namespace onward::os
