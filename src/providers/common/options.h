// What a user may say about a GPU provider. The names are onnxruntime's.
#pragma once

#include "runtime/registry.h"

namespace onward {

/// Takes options one by one, so that what is left over can be refused.
class OptionReader {
 public:
  explicit OptionReader(ProviderOptions options) : left_(std::move(options)) {}

  uint64_t number(const std::string& name, uint64_t otherwise);
  bool flag(const std::string& name, bool otherwise);
  /// Accepts and ignores options that only tune onnxruntime.
  void ignore(std::initializer_list<const char*> names);
  /// Throws if one was not asked for.
  void finish() const;

 private:
  std::optional<std::string> take(const std::string& name);

  ProviderOptions left_;
  Strings known_;
};

/// Reads `device_id`, and checks it against the number of devices.
int read_device_id(OptionReader& options, size_t count);

}  // namespace onward
