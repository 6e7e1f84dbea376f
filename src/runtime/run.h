// What a session's programs share, and what one run of them has to itself.
#pragma once

#include <atomic>

#include "base/memory/arena.h"
#include "base/numbers/random.h"
#include "base/system/log.h"
#include "runtime/profile.h"
#include "runtime/provider.h"

namespace onward {

class Environment {
 public:
  /// Devices are numbered from here.
  static constexpr int kHost = 0;

  /// It makes an arena for the host, unless it is given one.
  Environment(Providers providers, int threads, Logger logger = {},
              std::shared_ptr<Arena> host = nullptr);

  const Providers& providers() const { return providers_; }
  int threads() const { return threads_; }
  const Logger& logger() const { return logger_; }

  int device_count() const { return static_cast<int>(arenas_.size()); }
  int device_of(int provider) const { return provider_devices_[provider]; }
  Arena& arena(int device) const { return *arenas_[device]; }
  /// Returns this session's arena on the device, or null.
  Arena* arena_on(const Device& device) const;
  /// Returns whether all providers on the device let their tensors share one workspace.
  bool has_memory_pattern(int device) const { return has_memory_pattern_[device]; }
  /// Returns whether one queue orders all the device's work, as its first provider says. That holds
  /// for the host.
  bool has_one_queue(int device) const { return has_one_queue_[device]; }
  /// Returns whether a provider on the device has the feature `replays`.
  bool replays(int device) const { return replays_[device]; }
  /// Waits until the providers that take one run at a time are free, and holds them.
  std::vector<std::unique_lock<std::mutex>> take_turns() const;

 private:
  Providers providers_;
  int threads_;
  Logger logger_;
  std::vector<std::shared_ptr<Arena>> arenas_;
  std::vector<int> provider_devices_;
  std::vector<bool> has_memory_pattern_;
  std::vector<bool> has_one_queue_ = {true};
  std::vector<bool> replays_ = {false};
  std::vector<std::mutex*> turns_;
};

struct RunOptions {
  /// Receives an event for each node.
  Profile* profile = nullptr;
  /// Another thread may set this to stop the run.
  const std::atomic<bool>* terminate = nullptr;
  /// The run's own thread calls this about ten times a second. What it throws ends the run.
  std::function<void()> poll = {};
  /// If this is set, the run logs to it and not to the session's logger.
  const Logger* logger = nullptr;
  /// Decides all that the run draws, in place of the process's generator and the nodes' seeds.
  std::optional<RandomStream> random = {};
  /// Names, for each output, the device that it is wanted on, or null for whichever makes it. If
  /// the list is empty, all are wanted on the host.
  std::vector<std::shared_ptr<Device>> output_devices = {};
};

class Run {
 public:
  Run(const Environment& environment, RunOptions options);

  const Environment& environment() const { return environment_; }
  Profile* profile() const { return options_.profile; }
  Team& team() { return team_; }
  const Logger& logger() const {
    return options_.logger != nullptr ? *options_.logger : environment_.logger();
  }

  /// Returns this run's queue on a device of the session.
  Stream& stream(Device& device);
  /// Waits for all that the run has queued.
  void synchronize();
  /// Throws if that work has met bad data.
  void check();
  /// Returns a copy in the device's arena, or in memory of its own if the session has no arena
  /// there. The copy may still be queued, so it is kept until the next `synchronize`.
  Tensor transfer(const Tensor& source, Device& device);
  /// This is called between nodes, and between the tasks of a long one.
  void throw_if_terminated();
  /// From now on the run cannot be stopped, since that would leave its variables half written.
  void commit() { is_committed_ = true; }
  bool is_committed() const { return is_committed_; }
  /// Returns the next of the streams that follow from `RunOptions::random`, if that is set.
  std::optional<RandomStream> own_random_stream();
  /// Returns the next result of a kRandomKey node.
  std::array<uint32_t, 2> random_key();
  /// Adds to the profile a node that began at `start`, once its device has finished it. A null node
  /// is a copy between devices.
  void record(const Node* node, const Shape& shape, double flops, Profile::Clock::time_point start);

 private:
  const Environment& environment_;
  RunOptions options_;
  Team team_;
  bool is_committed_ = false;
  uint64_t random_streams_ = 0;
  std::chrono::milliseconds next_poll_ = {};
  /// These outlive the streams, which may be writing them.
  std::vector<Tensor> in_transit_;
  std::vector<std::pair<Device*, std::unique_ptr<Stream>>> streams_;
};

}  // namespace onward
