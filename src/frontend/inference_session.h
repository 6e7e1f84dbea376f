// A session as onnxruntime's users know it. A binding holds one, and only converts values and
// errors.
#pragma once

#include "frontend/options.h"

namespace onward::frontend {

/// An output that a caller wants, and where it is to go.
struct Fetch {
  /// This is the output's index among the session's.
  size_t output;
  /// Memory of the caller's to write it into. `Session::run` says what a run that fails leaves
  /// there.
  std::optional<Tensor> target = {};
  /// Without a target, the output gets new memory on this device, or on the host if this is null.
  std::shared_ptr<Device> device = {};
};

/// All that a caller says about one run.
struct Request {
  std::vector<Feed> feeds = {};
  /// If there are none, the run gives all the outputs, on the host.
  std::vector<Fetch> fetches = {};
  /// Any thread may set this flag to stop the run.
  std::shared_ptr<const std::atomic<bool>> terminate = {};
  /// Whatever this leaves unset is taken from the session's logger.
  Logger logger = {};
  /// The run calls this about ten times a second. What it throws ends the run.
  std::function<void()> poll = {};
  /// If this is set, it receives the run's events in place of the session's own profile.
  Profile* profile = nullptr;
};

/// Any number of threads may use it at once. Copies are handles on the same session.
class InferenceSession {
 public:
  /// An asynchronous run calls this once, with its outputs or else an error. It must not throw.
  using Completion =
      std::function<void(std::vector<Datum> outputs, const std::exception_ptr& error)>;

  /// `options` come from `Options::resolved`.
  InferenceSession(const onnx::Source& source, const Options& options);

  const Session& engine() const { return *engine_; }

  /// Returns a value for each fetch.
  std::vector<Datum> run(const Request& request) const;
  /// Returns at once, and calls `done` on another thread in the end. The run keeps the session
  /// alive. If this throws, `done` is never called.
  void run_async(Request request, Completion done) const;

  bool is_profiling() const;
  /// Says when profiling began, in nanoseconds since the epoch, or gives 0 if it never did.
  int64_t profiling_start_ns() const;
  /// Writes a trace of the runs so far, and then stops profiling. Throws if it is not profiling.
  void end_profiling(const std::filesystem::path& path) const;

 private:
  struct Profiler;

  std::shared_ptr<const Session> engine_;
  /// This is null unless the options enabled profiling.
  std::shared_ptr<Profiler> profiler_;
};

}  // namespace onward::frontend
