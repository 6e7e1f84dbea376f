#include "providers/common/options.h"

#include <charconv>

namespace onward {

std::optional<std::string> OptionReader::take(const std::string& name) {
  known_.push_back(name);
  auto entry = left_.extract(name);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

uint64_t OptionReader::number(const std::string& name, uint64_t otherwise) {
  const auto given = take(name);
  if (!given) return otherwise;
  uint64_t value = 0;
  const char* last = given->data() + given->size();
  const auto [end, status] = std::from_chars(given->data(), last, value);
  // Python's arithmetic easily makes a float of a number of bytes.
  require(status == std::errc() && (end == last || std::string_view(end, last) == ".0"),
          "expected {} to be a whole number from 0 up, got '{}'", name, *given);
  return value;
}

bool OptionReader::flag(const std::string& name, bool otherwise) {
  const auto given = take(name);
  if (!given) return otherwise;
  const bool is_on = given == "1" || given == "True" || given == "true";
  require(is_on || given == "0" || given == "False" || given == "false",
          "expected {} to be 0 or 1, got '{}'", name, *given);
  return is_on;
}

void OptionReader::ignore(std::initializer_list<const char*> names) {
  for (const char* name : names) left_.erase(name);
}

void OptionReader::finish() const {
  if (left_.empty()) return;
  fail(ErrorCode::kInvalidArgument, "there is no option '{}'; expected one of {}",
       left_.begin()->first, join(known_));
}

int read_device_id(OptionReader& options, size_t count) {
  const uint64_t id = options.number("device_id", 0);
  require(id < count,
          "expected device_id to be below {}, got {}; `onward providers` lists the devices", count,
          id);
  return static_cast<int>(id);
}

}  // namespace onward
