// Logging to a program's function, and for custom operators and plug-ins.
#pragma once

#include "base/system/log.h"
#include "ort_api/abi/types.h"

namespace onward::ort {

struct OrtLogger : Logger {};

/// Returns null if there is no function, so that messages go to standard error.
std::shared_ptr<const LogSink> sink_of(OrtLoggingFunction function, void* data);

/// Takes a level from a caller, for whom a negative one stands for the default.
std::optional<Severity> given_severity(int level);

}  // namespace onward::ort
