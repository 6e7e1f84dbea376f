#include "ort_api/objects/status.h"

#include <algorithm>
#include <memory>

#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

using CodePair = std::pair<ErrorCode, OrtErrorCode>;
constexpr auto kCodes = std::to_array<CodePair>({
    {ErrorCode::kFail, ORT_FAIL},
    {ErrorCode::kInvalidArgument, ORT_INVALID_ARGUMENT},
    {ErrorCode::kNoSuchFile, ORT_NO_SUCHFILE},
    {ErrorCode::kInvalidProtobuf, ORT_INVALID_PROTOBUF},
    {ErrorCode::kInvalidGraph, ORT_INVALID_GRAPH},
    {ErrorCode::kNotImplemented, ORT_NOT_IMPLEMENTED},
});

ErrorCode own_code(OrtErrorCode status) {
  const auto* const pair = std::ranges::find(kCodes, status, &CodePair::second);
  return pair != kCodes.end() ? pair->first : ErrorCode::kFail;
}

/// Its message is short enough to need no allocation.
OrtStatus& out_of_memory() {
  static OrtStatus status = {ORT_FAIL, "out of memory"};
  return status;
}

}  // namespace

StatusError::StatusError(OrtErrorCode status, std::string message)
    : Error(own_code(status), std::move(message)), status_(status) {}

OrtStatus* make_status(OrtErrorCode code, std::string_view message) noexcept {
  try {
    return new OrtStatus{code, std::string(message)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory();
  }
}

OrtStatus* status_of(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (const StatusError& known) {
    return make_status(known.status(), known.what());
  } catch (const Error& known) {
    return make_status(std::ranges::find(kCodes, known.code(), &CodePair::first)->second,
                       known.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory();
  } catch (const std::length_error&) {
    return &out_of_memory();
  } catch (const std::exception& other) {
    return make_status(ORT_RUNTIME_EXCEPTION, other.what());
  } catch (...) {
    return make_status(ORT_RUNTIME_EXCEPTION, "a callback threw an exception of an unknown type");
  }
}

void release(OrtStatus* status) noexcept {
  if (status != &out_of_memory()) delete status;
}

void check(OrtStatus* status) {
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, release);
  if (status != nullptr && status->code != ORT_OK) throw StatusError(status->code, status->message);
}

void serve_statuses() {
  serve<&OrtApi::CreateStatus>([](OrtErrorCode code, const char* message) {
    return make_status(code, message != nullptr ? message : "");
  });
  serve<&OrtApi::GetErrorCode>([](const OrtStatus& status) { return status.code; });
  serve<&OrtApi::GetErrorMessage>(
      [](const OrtStatus* status) { return status != nullptr ? status->message.c_str() : ""; });
  serve<&OrtApi::ReleaseStatus>([](OrtStatus* status) { release(status); });
}

}  // namespace onward::ort
