// A GPU as the runtime sees it.
#pragma once

#include <mutex>
#include <unordered_map>

#include "providers/gpu/device/driver.h"

namespace onward::gpu {

/// A Fault is what to say if a kernel reports bad data. The number that it reports goes between the
/// two texts.
struct Fault {
  std::string before;
  std::optional<std::string> after;
};

/// There is one for each device in a process, which all sessions share. It is never destroyed,
/// since drivers shut down in an order of their own.
class GpuDevice final : public Device {
 public:
  /// `open` is called the first time that this device is asked for.
  static std::shared_ptr<GpuDevice> get(std::string_view name, int index,
                                        FunctionRef<std::unique_ptr<Driver>()> open);

  std::string_view name() const override { return name_; }
  int index() const override { return index_; }
  void* allocate(size_t bytes) override;
  void free(void* handle, size_t bytes) noexcept override;
  /// Returns a GpuStream.
  std::unique_ptr<Stream> create_stream() override;
  Address adopt(Address foreign, size_t bytes) override { return driver().adopt(foreign, bytes); }
  Address publish(Address own) const override { return driver().publish(own); }
  void wait_for_others() override { driver().wait_for_others(); }
  Interconnect* interconnect() override { return driver().interconnect(); }

  /// Throws in the child of a fork, where a driver would fail or hang.
  Driver& driver() const;
  /// Compiles the source the first time that it is asked for. `head` goes before the prelude.
  const Program& program(const std::string& name, const std::string& head, std::string source,
                         const Footprint& footprint);

 private:
  friend class GpuStream;

  GpuDevice(std::string_view name, int index, std::unique_ptr<Driver> driver);

  std::string name_;
  int index_;
  std::unique_ptr<Driver> driver_;
  int64_t process_;

  std::mutex lanes_mutex_;
  /// Making one takes longer than a small run.
  std::vector<std::unique_ptr<Queue>> idle_queues_;
  std::mutex programs_mutex_;
  std::unordered_map<std::string, std::unique_ptr<Program>> programs_;
};

/// A Replay is a recording, with the faults that its kernels may report.
struct Replay {
  std::unique_ptr<Recording> recording;
  std::vector<std::shared_ptr<const Fault>> faults;
};

class GpuStream final : public Stream {
 public:
  explicit GpuStream(GpuDevice& device);
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;
  ~GpuStream() override;

  void upload(Address target, const void* source, size_t bytes) override;
  void download(void* target, Address source, size_t bytes) override;
  void queue_download(void* target, Address source, size_t bytes) override;
  void synchronize() override;
  void check() override;
  void copy(Lines target, Lines source, size_t bytes, size_t count) override;
  void clear(Address target, size_t bytes) override;

  /// Returns the queue that work goes on.
  Queue& queue();
  /// Returns the same queue, for a caller who puts no work on it.
  Queue& idle_queue() { return *queue_; }
  /// Returns the record to write in, and the tag to write, for a kernel that may report this fault.
  std::pair<Address, int32_t> watch(std::shared_ptr<const Fault> fault);

  /// Returns what a kernel's arguments take from the stream. A replay suits only a stream for which
  /// this is as it was when the recording began.
  Address replay_key() const { return {queue_->fault_record(), faults_.size()}; }
  /// Records what `launch` would queue. Returns null if the driver cannot.
  std::shared_ptr<const Replay> record(FunctionRef<void()> launch);
  void replay(const Replay& replay);

 private:
  /// An Arrival is a download that has yet to leave its stage.
  struct Arrival {
    void* target;
    std::span<const std::byte> staged;
  };

  /// Returns room in a stage for some of these bytes.
  std::span<std::byte> stage(size_t bytes);
  void deliver(int stage);
  void finish();

  GpuDevice& device_;
  std::unique_ptr<Queue> queue_;
  bool is_busy_ = false;
  int stage_ = 0;
  size_t staged_bytes_ = 0;
  /// Says whether queued work may be using the other stage.
  bool has_left_stage_ = false;
  std::array<std::vector<Arrival>, 2> arrivals_;
  std::vector<std::shared_ptr<const Fault>> faults_;
};

}  // namespace onward::gpu
