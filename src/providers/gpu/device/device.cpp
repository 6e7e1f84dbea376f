#include "providers/gpu/device/device.h"

#include <cstring>
#include <map>

#include "base/error.h"
#include "base/system/os.h"
#include "providers/gpu/device/dialect.h"
#include "providers/gpu/device/task.h"

namespace onward::gpu {
namespace {

/// Returns the widest element that divides all these numbers of bytes.
DType unit_of(size_t combined) {
  return combined % 8 == 0 ? DType::kUInt64 : combined % 4 == 0 ? DType::kUInt32 : DType::kUInt8;
}

}  // namespace

std::shared_ptr<GpuDevice> GpuDevice::get(std::string_view name, int index,
                                          FunctionRef<std::unique_ptr<Driver>()> open) {
  static std::mutex mutex;
  static auto& devices = *new std::map<std::pair<std::string, int>, std::shared_ptr<GpuDevice>>;
  const std::lock_guard lock(mutex);
  auto& device = devices[{std::string(name), index}];
  if (!device) device.reset(new GpuDevice(name, index, open()));
  return device;
}

GpuDevice::GpuDevice(std::string_view name, int index, std::unique_ptr<Driver> driver)
    : name_(name), index_(index), driver_(std::move(driver)), process_(os::process_id()) {}

Driver& GpuDevice::driver() const {
  if (process_ != os::process_id()) refuse_after_fork(name_);
  return *driver_;
}

void* GpuDevice::allocate(size_t bytes) { return driver().allocate(std::max(bytes, kAlignment)); }

void GpuDevice::free(void* handle, size_t) noexcept {
  if (process_ == os::process_id()) driver_->free(handle);
}

std::unique_ptr<Stream> GpuDevice::create_stream() { return std::make_unique<GpuStream>(*this); }

const Program& GpuDevice::program(const std::string& name, const std::string& head,
                                  std::string source, const Footprint& footprint) {
  Driver& compiler = driver();
  source.insert(0, head);
  const std::lock_guard lock(programs_mutex_);
  auto& program = programs_[source];
  if (!program) {
    program = compiler.compile(name, source.insert(head.size(), prelude()), footprint);
    program->name = name;
  }
  return *program;
}

GpuStream::GpuStream(GpuDevice& device) : device_(device) {
  Driver& driver = device.driver();
  {
    const std::lock_guard lock(device.lanes_mutex_);
    if (!device.idle_queues_.empty()) {
      queue_ = std::move(device.idle_queues_.back());
      device.idle_queues_.pop_back();
      return;
    }
  }
  queue_ = driver.create_queue();
}

GpuStream::~GpuStream() {
  try {
    arrivals_ = {};
    finish();
    if (!faults_.empty()) queue_->take_fault();
    const std::lock_guard lock(device_.lanes_mutex_);
    device_.idle_queues_.push_back(std::move(queue_));
  } catch (const std::exception&) {
    // A queue that has failed is not used again.
  }
}

Queue& GpuStream::queue() {
  is_busy_ = true;
  return *queue_;
}

std::span<std::byte> GpuStream::stage(size_t bytes) {
  if (staged_bytes_ == kStagingBytes) {
    queue_->leave_stage(stage_);
    if (has_left_stage_) queue_->wait_for_stage(1 - stage_);
    has_left_stage_ = true;
    stage_ = 1 - stage_;
    staged_bytes_ = 0;
    deliver(stage_);
  }
  const std::span room(queue_->stage(stage_) + staged_bytes_,
                       std::min(bytes, kStagingBytes - staged_bytes_));
  staged_bytes_ += round_up(std::ssize(room), Device::kAlignment);
  return room;
}

void GpuStream::deliver(int stage) {
  for (const auto& [target, staged] : arrivals_[stage])
    std::memcpy(target, staged.data(), staged.size());
  arrivals_[stage].clear();
}

void GpuStream::finish() {
  try {
    if (is_busy_) queue_->finish();
  } catch (...) {
    arrivals_ = {};
    throw;
  }
  for (const int stage : {0, 1}) deliver(stage);
  is_busy_ = has_left_stage_ = false;
  staged_bytes_ = 0;
}

void GpuStream::upload(Address target, const void* source, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const std::span<std::byte> room = stage(bytes - done);
    std::memcpy(room.data(), static_cast<const std::byte*>(source) + done, room.size());
    queue().write(target + done, room.data(), room.size());
    done += room.size();
  }
}

void GpuStream::queue_download(void* target, Address source, size_t bytes) {
  try {
    for (size_t done = 0; done < bytes;) {
      const std::span<std::byte> room = stage(bytes - done);
      queue().read(room.data(), source + done, room.size());
      arrivals_[stage_].push_back({static_cast<std::byte*>(target) + done, room});
      done += room.size();
    }
  } catch (...) {
    arrivals_ = {};  // The caller may free the target as soon as it hears of this.
    throw;
  }
}

void GpuStream::download(void* target, Address source, size_t bytes) {
  queue_download(target, source, bytes);
  finish();
}

std::pair<Address, int32_t> GpuStream::watch(std::shared_ptr<const Fault> fault) {
  faults_.push_back(std::move(fault));
  return {{queue_->fault_record()}, static_cast<int32_t>(faults_.size())};
}

std::shared_ptr<const Replay> GpuStream::record(FunctionRef<void()> launch) {
  const auto earlier = std::ssize(faults_);
  Replay made = {queue_->record(launch), {}};
  made.faults.assign(faults_.begin() + earlier, faults_.end());
  faults_.resize(earlier);
  return made.recording ? std::make_shared<const Replay>(std::move(made)) : nullptr;
}

void GpuStream::replay(const Replay& replay) {
  faults_.insert(faults_.end(), replay.faults.begin(), replay.faults.end());
  queue().replay(*replay.recording);
}

void GpuStream::check() {
  if (faults_.empty()) return;
  finish();
  const FaultRecord record = queue_->take_fault();
  const auto faults = std::exchange(faults_, {});
  if (record[0] == 0) return;
  const auto& [before, after] = *faults.at(record[0] - 1);
  throw Error(ErrorCode::kInvalidArgument,
              after ? text("{}{}{}", before, record[1], *after) : before);
}

void GpuStream::synchronize() {
  check();
  finish();
}

void GpuStream::copy(Lines target, Lines source, size_t bytes, size_t count) {
  const DType unit =
      unit_of(bytes | target.start.offset | target.pitch | source.start.offset | source.pitch);
  const auto in_units = [&](size_t n) { return static_cast<int64_t>(n / size_of(unit)); };
  Task(device_, "copy_lines")
      .reads("x", {source.start, unit, in_units(source.pitch * count)})
      .writes("y", {target.start, unit, in_units(target.pitch * count)})
      .index("width", in_units(bytes))
      .index("x_pitch", in_units(source.pitch))
      .index("y_pitch", in_units(target.pitch))
      .for_each(in_units(bytes * count),
                "set_y(i / width * y_pitch + i % width, x(i / width * x_pitch + i % width));")
      .enqueue(*this);
}

void GpuStream::clear(Address target, size_t bytes) {
  const DType unit = unit_of(bytes | target.offset);
  const auto count = static_cast<int64_t>(bytes / size_of(unit));
  Task(device_, "clear")
      .writes("y", {target, unit, count})
      .for_each(count, "set_y(i, 0);")
      .enqueue(*this);
}

}  // namespace onward::gpu
