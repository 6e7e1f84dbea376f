#include "ort_api/objects/logger.h"

#include "ort_api/objects/serve.h"

namespace onward::ort {

std::shared_ptr<const LogSink> sink_of(OrtLoggingFunction function, void* data) {
  if (function == nullptr) return nullptr;
  return std::make_shared<const LogSink>(
      [=](Severity severity, std::string_view id, std::string_view message) {
        function(data, static_cast<OrtLoggingLevel>(severity), "onnxruntime",
                 std::string(id).c_str(), "onward", std::string(message).c_str());
      });
}

std::optional<Severity> given_severity(int level) {
  return level >= 0 ? std::optional(severity_numbered(level)) : std::nullopt;
}

void serve_loggers() {
  serve<&OrtApi::Logger_LogMessage>(
      [](const OrtLogger& logger, OrtLoggingLevel level, const std::string& message, const OrtChar*,
         int, const char*) { logger.write(severity_numbered(level), "{}", message); });
  serve<&OrtApi::Logger_GetLoggingSeverityLevel>([](const OrtLogger& logger, OrtLoggingLevel& out) {
    int level = 0;
    while (!logger.shows(severity_numbered(level))) ++level;
    out = static_cast<OrtLoggingLevel>(level);
  });
}

}  // namespace onward::ort
