#include "frontend/inference_session.h"

#include <algorithm>

#include "frontend/background.h"
#include "frontend/trace.h"

namespace onward::frontend {
namespace {

/// Takes from the session's logger whatever a run's leaves unset.
Logger completed(const Logger& own, const Logger& sessions) {
  return {own.least ? own.least : sessions.least, own.id.empty() ? sessions.id : own.id,
          sessions.sink};
}

/// Fills in `RunOptions::output_devices`. An output that nobody fetches stays where it is made.
std::vector<std::shared_ptr<Device>> output_devices(const Session& engine,
                                                    const std::vector<Fetch>& fetches) {
  const bool is_all_on_host = engine.environment().device_count() == 1 &&
                              std::ranges::all_of(fetches, std::logical_not(), &Fetch::device);
  if (is_all_on_host) return {};
  std::vector<std::shared_ptr<Device>> devices(engine.outputs().size());
  for (const Fetch& fetch : fetches) {
    if (!fetch.target) devices[fetch.output] = fetch.device ? fetch.device : host_device();
  }
  return devices;
}

}  // namespace

struct InferenceSession::Profiler {
  std::chrono::system_clock::time_point start = std::chrono::system_clock::now();
  std::atomic<bool> is_on = true;
  /// Each run records into a profile of its own, and adds its events here under this lock.
  Mutex mutex;
  Profile profile;
};

InferenceSession::InferenceSession(const onnx::Source& source, const Options& options)
    : engine_(std::make_shared<Session>(options.load_model(source), options.session_config())) {
  if (!options.optimized_model_path.empty())
    save_optimized_model(source, options, options.optimized_model_path);
  if (options.enables_profiling) profiler_ = std::make_shared<Profiler>();
}

std::vector<Datum> InferenceSession::run(const Request& request) const {
  RunOptions options = {
      .profile = request.profile, .terminate = request.terminate.get(), .poll = request.poll};
  std::optional<Logger> logger;
  if (request.logger.least || !request.logger.id.empty())
    options.logger = &logger.emplace(completed(request.logger, engine_->environment().logger()));
  std::optional<Profile> recorded;
  if (options.profile == nullptr && is_profiling())
    options.profile = &recorded.emplace(Profile{.origin = profiler_->profile.origin});

  if (!request.fetches.empty()) options.output_devices = output_devices(*engine_, request.fetches);
  std::vector<Target> targets;
  for (const Fetch& fetch : request.fetches) {
    if (fetch.target) targets.push_back({fetch.output, *fetch.target});
  }

  std::vector<Datum> all = engine_->run(request.feeds, options, nullptr, targets);
  if (recorded) {
    const std::lock_guard lock(profiler_->mutex);
    std::ranges::move(recorded->events, std::back_inserter(profiler_->profile.events));
  }
  if (request.fetches.empty()) return all;
  std::vector<Datum> fetched;
  fetched.reserve(request.fetches.size());
  for (const Fetch& fetch : request.fetches)
    fetched.push_back(fetch.target ? *fetch.target : all[fetch.output]);
  return fetched;
}

void InferenceSession::run_async(Request request, Completion done) const {
  // The caller's names may be gone by the time of the run, and the session's will not be.
  for (Feed& feed : request.feeds)
    feed.name = engine_->inputs()[engine_->input_index(feed.name)].name;
  run_in_background([self = *this, request = std::move(request), done = std::move(done)]() mutable {
    std::vector<Datum> outputs;
    std::exception_ptr error;
    try {
      outputs = self.run(request);
    } catch (...) {
      error = std::current_exception();
    }
    // Once the caller hears of the end, it may destroy whatever would free the inputs.
    request = {};
    done(std::move(outputs), error);
  });
}

bool InferenceSession::is_profiling() const { return profiler_ && profiler_->is_on; }

int64_t InferenceSession::profiling_start_ns() const {
  return profiler_ ? std::chrono::nanoseconds(profiler_->start.time_since_epoch()).count() : 0;
}

void InferenceSession::end_profiling(const std::filesystem::path& path) const {
  require(is_profiling(), "this session is not profiling; enable that in its options");
  std::unique_lock lock(profiler_->mutex);
  const Profile so_far = profiler_->profile;
  lock.unlock();
  // If the file cannot be written, the events are kept for another try.
  write_trace(trace_events(so_far), path);
  profiler_->is_on = false;
  lock.lock();
  profiler_->profile.events = std::vector<Profile::Event>();
}

}  // namespace onward::frontend
