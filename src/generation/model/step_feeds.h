#pragma once

#include "generation/model/config.h"
#include "runtime/session.h"

namespace onward::generation {

/// Feeds gathers the inputs of one run. It makes only those that the session has.
class Feeds {
 public:
  explicit Feeds(const Session& session) : session_(session) {}

  void add(std::string_view name, FunctionRef<Tensor()> make);
  /// Adds an input that has `number(row, column)` at each position of its first two axes.
  void add(std::string_view name, const Shape& shape,
           FunctionRef<int64_t(int64_t, int64_t)> number);
  /// Adds kContextInput.
  void add_context(const Config& config, bool is_long);

  std::vector<Datum> run(const RunOptions& options, State* state = nullptr) const {
    return session_.run(feeds_, options, state);
  }

 private:
  const Session& session_;
  std::vector<Feed> feeds_;
};

}  // namespace onward::generation
