// One prompt's way through an engine, from which its tokens are taken as they come.
#pragma once

#include "generation/engine.h"

namespace onward::generation {

struct RequestStatistics {
  /// This many of the prompt's tokens were in the cache already.
  int64_t cached_tokens = 0;
  /// Prompt lookup guessed this many tokens, and this many of them were right.
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
};

/// A Request is submitted when it is made, and cancelled when it is destroyed. It advances whenever
/// any thread runs its engine. With an encoder of text, the prompt is the encoder's input. With one
/// of speech, the `inputs` are what it has made of a recording.
class Request {
 public:
  Request(std::shared_ptr<Engine> engine, Ints prompt, std::shared_ptr<const SearchRules> rules,
          std::shared_ptr<const ModelInputs> inputs = nullptr);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() { cancel(); }

  /// Runs the engine until there is something to take, or the request is done.
  void wait(const RunOptions& options = {});
  /// Returns the choices since the last call. A beam search has them all at its end. Once there are
  /// none left, this throws any error that has ended the request.
  std::vector<Choice> take();

  /// Ends one of its sequences. A few more choices may come for it.
  void stop(int64_t row);
  void cancel();

  RequestStatistics statistics() const;

 private:
  class Searching;

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<Searching> job_;
};

}  // namespace onward::generation
