#pragma once

#include <string>

#include "base/function_ref.h"

namespace onward::frontend {

/// Tells the user that something was not done as asked. Python raises a warning, and C writes to
/// the log. It may throw, since Python can turn warnings into errors.
using Warn = FunctionRef<void(const std::string& message)>;

}  // namespace onward::frontend
