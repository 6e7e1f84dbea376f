#include "frontend/stored_options.h"

#include <algorithm>

#include "base/json.h"

namespace onward::frontend {
namespace {

/// Each option has the numbers of its enum, or none if it takes any whole number.
const std::map<std::string, Ints>& known_options() {
  static const std::map<std::string, Ints> options = {
      {"enable_profiling", {}},     {"execution_mode", {0, 1}},
      {"inter_op_num_threads", {}}, {"graph_optimization_level", {0, 1, 2, 3, 99}},
      {"intra_op_num_threads", {}},
  };
  return options;
}

std::map<std::string, int64_t> parse(const std::string& json, Warn warn) {
  const Json config = Json::parse_object(json, "it");
  const Json& given = config["session_options"];
  require(given.is_object() || !config.contains("session_options"),
          "expected session_options to be an object");
  std::map<std::string, int64_t> options;
  for (const auto& [name, value] : given.members()) {
    const auto known = known_options().find(name);
    if (known == known_options().end()) {
      warn(text("the model's ort_config has an unknown option '{}'", name));
      continue;
    }
    require(value.is_integer() || value.is_flag(), "expected {} to be a whole number, got {}", name,
            value.dump());
    const int64_t number = value.is_flag() ? int64_t{value == Json(true)} : value.integer();
    const Ints& allowed = known->second;
    require(allowed.empty() || std::ranges::count(allowed, number) > 0,
            "expected {} to be one of {}, got {}", name, allowed, number);
    options[name] = number;
  }
  return options;
}

}  // namespace

std::map<std::string, int64_t> read_stored_options(const onnx::Source& source, Warn warn) {
  const Metadata metadata = onnx::read_metadata(source);
  const auto config = metadata.custom.find("ort_config");
  if (config == metadata.custom.end()) return {};
  try {
    return parse(config->second, warn);
  } catch (const Error& error) {
    fail(ErrorCode::kInvalidGraph,
         "the model's ort_config is not a JSON object of session options ({}); mend it, or pass "
         "read_config_from_model=False",
         error.what());
  }
}

}  // namespace onward::frontend
