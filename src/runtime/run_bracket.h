#pragma once

#include "runtime/provider.h"

namespace onward {

/// Tells the providers that a run begins and ends. If the run fails, that error is the one to
/// report.
class RunBracket {
 public:
  explicit RunBracket(const Providers& providers) : providers_(providers) {
    try {
      for (; begun_ < providers.size(); ++begun_) providers[begun_]->begin_run();
    } catch (...) {
      abandon();
      throw;
    }
  }
  RunBracket(const RunBracket&) = delete;
  RunBracket& operator=(const RunBracket&) = delete;
  ~RunBracket() { abandon(); }

  void end() {
    while (begun_ > 0) providers_[--begun_]->end_run();
  }

 private:
  void abandon() noexcept {
    while (begun_ > 0) {
      try {
        end();
      } catch (const Error&) {
        continue;
      }
    }
  }

  const Providers& providers_;
  size_t begun_ = 0;
};

}  // namespace onward
