#include "providers/gpu/device/device.h"

#include <array>
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/system/os.h"
#include "providers/gpu/device/dialect.h"
#include "providers/gpu/device/task.h"

namespace onward::gpu {
namespace {

using FaultRecord = std::array<int64_t, 2>;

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
                                  std::string source) {
  Driver& compiler = driver();
  source.insert(0, head);
  const std::lock_guard lock(programs_mutex_);
  auto& program = programs_[source];
  if (!program) {
    program = compiler.compile(name, source.insert(head.size(), prelude()));
    program->name = name;
  }
  return *program;
}

GpuStream::GpuStream(GpuDevice& device) : device_(device) {
  Driver& driver = device.driver();
  {
    const std::lock_guard lock(device.lanes_mutex_);
    if (!device.idle_queues_.empty()) {
      checked_ = std::move(device.idle_queues_.back());
      device.idle_queues_.pop_back();
      return;
    }
  }
  checked_.queue = driver.create_queue();
  checked_.record = device.allocate(sizeof(FaultRecord));
}

GpuStream::~GpuStream() {
  try {
    finish();
    const std::lock_guard lock(device_.lanes_mutex_);
    device_.idle_queues_.push_back(std::move(checked_));
  } catch (const std::exception&) {
    device_.free(checked_.record, 0);  // A queue that has failed is not used again.
  }
}

Queue& GpuStream::queue() {
  is_busy_ = true;
  return *checked_.queue;
}

void GpuStream::finish() {
  if (is_busy_) checked_.queue->finish();
  is_busy_ = false;
  staged_bytes_ = 0;
}

void GpuStream::upload(Address target, const void* source, size_t bytes) {
  const std::span<std::byte> staging = checked_.queue->staging();
  if (bytes > staging.size()) {
    queue().write(target, source, bytes);
    return finish();
  }
  if (bytes == 0) return;
  if (bytes > staging.size() - staged_bytes_) finish();
  queue().write(target, std::memcpy(&staging[staged_bytes_], source, bytes), bytes);
  staged_bytes_ += round_up(static_cast<int64_t>(bytes), Device::kAlignment);
}

void GpuStream::download(void* target, Address source, size_t bytes) {
  if (bytes > 0) queue().read(target, source, bytes);
  finish();
}

std::pair<Address, int32_t> GpuStream::watch(std::shared_ptr<const Fault> fault) {
  if (faults_.empty()) upload({checked_.record}, FaultRecord().data(), sizeof(FaultRecord));
  faults_.push_back(std::move(fault));
  return {{checked_.record}, static_cast<int32_t>(faults_.size())};
}

void GpuStream::check() {
  if (faults_.empty()) return;
  const auto faults = std::exchange(faults_, {});
  FaultRecord record = {};
  download(record.data(), {checked_.record}, sizeof record);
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
