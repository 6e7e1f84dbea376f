// Errors cross the table as statuses, in both directions.
#pragma once

#include "base/error.h"
#include "ort_api/abi/types.h"

namespace onward::ort {

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

/// This error keeps its code of onnxruntime's, which ErrorCode may lack.
class StatusError : public Error {
 public:
  StatusError(OrtErrorCode status, std::string message);

  OrtErrorCode status() const { return status_; }

 private:
  OrtErrorCode status_;
};

/// Never returns null, which would mean success.
OrtStatus* make_status(OrtErrorCode code, std::string_view message) noexcept;
OrtStatus* status_of(const std::exception_ptr& error) noexcept;
void release(OrtStatus* status) noexcept;

/// Releases what a user's code or a plug-in has returned, and throws it if it is an error.
void check(OrtStatus* status);

}  // namespace onward::ort
