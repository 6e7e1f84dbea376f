// Errors are exceptions. The thrower says what it expected and got; outer layers add where.
#pragma once

#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/format.h"

namespace onward {

/// The codes are named after onnxruntime's status codes, which users' programs catch.
enum class ErrorCode : uint8_t {
  kFail,
  kInvalidArgument,  ///< The inputs or options of a call are wrong.
  kNoSuchFile,
  kInvalidProtobuf,  ///< The file is not an ONNX model, or is damaged.
  kInvalidGraph,     ///< The model breaks the rules of ONNX.
  kNotImplemented,   ///< The model is valid, but needs something that Onward lacks.
};

class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message) : code_(code), message_(std::move(message)) {}

  ErrorCode code() const { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// Puts "`where`: " before the message.
  void add_context(const std::string& where) { message_ = where + ": " + message_; }
  void set_code(ErrorCode code) { code_ = code; }

 private:
  ErrorCode code_;
  std::string message_;
};

template <class... Args>
[[noreturn]] [[gnu::cold]] void fail(ErrorCode code, FormatString<const Args&...> pattern,
                                     const Args&... arguments) {
  throw Error(code, text(pattern, arguments...));
}

/// Throws kInvalidArgument unless `condition` holds.
template <class... Args>
void require(bool condition, FormatString<const Args&...> pattern, const Args&... arguments) {
  if (!condition) [[unlikely]] {
    fail(ErrorCode::kInvalidArgument, pattern, arguments...);
  }
}

[[noreturn]] [[gnu::cold]] inline void fail_for_memory(const std::string& where) {
  throw Error(ErrorCode::kFail, where + ": out of memory; free some, or use smaller inputs");
}

/// Calls `work`, adding `where()` to any Error that it throws. A lack of memory becomes one.
template <class Work, class Where>
decltype(auto) with_context(const Work& work, const Where& where) {
  try {
    return work();
  } catch (Error& error) {
    error.add_context(where());
    throw;
  } catch (const std::bad_alloc&) {
    fail_for_memory(where());
  } catch (const std::length_error&) {
    fail_for_memory(where());
  }
}

}  // namespace onward
