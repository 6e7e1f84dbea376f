// The version, errors and the log.

#include "base/system/per_thread.h"
#include "bindings/c/api.h"

namespace onward::c {
namespace {

thread_local const char* shown = "";

OnwardStatus report(OnwardStatus status, const char* cause) noexcept {
  try {
    shown = per_thread<std::string, OnwardStatus>().assign(cause).c_str();
  } catch (const std::bad_alloc&) {
    shown = "out of memory";
  }
  return status;
}

OnwardStatus status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return ONWARD_INVALID_ARGUMENT;
    case ErrorCode::kNoSuchFile:
      return ONWARD_NO_SUCH_FILE;
    case ErrorCode::kInvalidProtobuf:
      return ONWARD_INVALID_PROTOBUF;
    case ErrorCode::kInvalidGraph:
      return ONWARD_INVALID_GRAPH;
    case ErrorCode::kNotImplemented:
      return ONWARD_NOT_IMPLEMENTED;
    case ErrorCode::kFail:
      break;
  }
  return ONWARD_FAIL;
}

}  // namespace

OnwardStatus guarded(FunctionRef<void()> work) noexcept {
  try {
    work();
    return ONWARD_OK;
  } catch (const Error& error) {
    return report(status_of(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return report(ONWARD_FAIL, "out of memory");
  } catch (const std::exception& error) {
    return report(ONWARD_FAIL, error.what());
  } catch (...) {
    return report(ONWARD_FAIL, "a callback threw an exception of an unknown type");
  }
}

}  // namespace onward::c

using namespace onward;

const char* onward_version() { return ONWARD_VERSION; }

const char* onward_error_message() { return c::shown; }

OnwardStatus onward_set_log_severity(OnwardSeverity severity) {
  return c::guarded([&] { set_default_severity(severity_numbered(severity)); });
}

OnwardStatus onward_set_log_sink(void (*sink)(void*, OnwardSeverity, const char*), void* data) {
  const auto forward = [=](Severity severity, std::string_view, std::string_view message) {
    sink(data, static_cast<OnwardSeverity>(severity), std::string(message).c_str());
  };
  return c::guarded([&] { set_log_sink(sink != nullptr ? LogSink(forward) : LogSink()); });
}
