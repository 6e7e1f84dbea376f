#pragma once

#include "base/error.h"

namespace onward {

/// `Value::shape` throws this for a value whose rank is not known before it is computed. If a
/// macro's decomposition throws it, that macro is deferred; see kMacro.
class UnknownRank : public Error {
 public:
  explicit UnknownRank(std::string_view value)
      : Error(ErrorCode::kNotImplemented,
              text("the rank of '{}' must be known when the model loads; export the model with "
                   "fixed ranks",
                   value)) {}
};

}  // namespace onward
