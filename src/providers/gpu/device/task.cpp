#include "providers/gpu/device/task.h"

#include <bit>

#include "base/system/per_thread.h"
#include "providers/gpu/device/dialect.h"
#include "runtime/run.h"

namespace onward::gpu {
namespace {

/// Below this, the sum of two indices fits 32 bits too. GPUs divide those several times as fast.
constexpr int64_t kMaxNarrowIndex = int64_t{1} << 30;
/// OpenCL promises 1 KiB of arguments. Past this many, indices are written into the source.
constexpr size_t kMaxNumbers = 80;

Argument wide(int64_t value) { return {{.wide = value}, 8}; }
Argument narrow(int32_t value) { return {{.narrow = value}, 4}; }

void append(std::vector<Argument>& arguments, Address address) {
  arguments.push_back({{.handle = address.handle}, sizeof(void*)});
  arguments.push_back(wide(static_cast<int64_t>(address.offset)));
}

}  // namespace

Array Array::as(DType other) const {
  Array array = *this;
  array.dtype = other;
  array.size = static_cast<int64_t>(size * size_of(dtype) / size_of(other));
  return array;
}

Array Array::raw() const { return as(bits_of(dtype)); }

Array Array::in_words(int64_t run) const {
  const size_t bytes = run * size_of(dtype) | address.offset;
  return bytes % 8 == 0 ? as(DType::kUInt64) : raw();
}

Address Array::locate(const Call& call) const {
  if (kind == Kind::kInput) return call.input(number) + address.offset;
  if (kind == Kind::kOutput) return call.output(number) + address.offset;
  return kind == Kind::kScratch ? call.scratch_address() + address.offset : address;
}

Array input(const Setup& s, size_t i) {
  return {{}, s.dtype(i), s.size(i), Array::Kind::kInput, i};
}

Array input_if_given(const Setup& s, size_t i) { return s.has(i) ? input(s, i) : Array(); }

Array output(const Setup& s, size_t i) {
  return {{}, s.out_dtype(i), s.out_size(i), Array::Kind::kOutput, i};
}

Array scratch(Setup& s, DType dtype, int64_t size) {
  return {{nullptr, s.reserve(size * size_of(dtype))}, dtype, size, Array::Kind::kScratch};
}

Array table(GpuDevice& device, const Tensor& contents) {
  const Tensor copy = contents.copy_to(device.shared_from_this());
  return {copy.address(), copy.dtype(), copy.size(), Array::Kind::kFixed, 0, copy.buffer()};
}

GpuStream& stream_of(const Call& call, GpuDevice& device) {
  return static_cast<GpuStream&>(call.run().stream(device));
}

void credit(const Call& call, std::string_view kernel) {
  if (Profile* profile = call.run().profile()) profile->current.kernels.emplace_back(kernel);
}

void Command::enqueue(GpuStream& stream, const Call* call) const {
  if (groups_ == 0) return;
  if (call != nullptr) credit(*call, program_->name);
  auto& arguments = per_thread<std::vector<Argument>, Command>();
  arguments.clear();
  for (const Array& array : arrays_)
    append(arguments, call != nullptr ? array.locate(*call) : array.address);
  arguments.insert(arguments.end(), numbers_.begin(), numbers_.end());
  std::vector<uint64_t> words;
  if (roster_ && call != nullptr) {
    for (const auto& [arrays, size, first_group] : roster_->members) {
      for (const Array& array : arrays)
        words.push_back(reinterpret_cast<uintptr_t>(device_->publish(array.locate(*call)).handle));
      words.insert(words.end(), {static_cast<uint64_t>(size), static_cast<uint64_t>(first_group)});
    }
    words.resize(roster_words_);
    arguments.push_back({{.handle = words.data()}, words.size() * sizeof(uint64_t)});
  }
  if (fault_) {
    const auto [record, tag] = stream.watch(fault_);
    arguments.push_back({{.handle = record.handle}, sizeof(void*)});
    arguments.push_back(narrow(tag));
  }
  stream.queue().launch(*program_, groups_, arguments);
}

Launch in_order(std::vector<Launch> launches) {
  return [launches = std::move(launches)](const Call& call) {
    for (const Launch& launch : launches) launch(call);
  };
}

Task::Task(GpuDevice& device, std::string name) : name_(std::move(name)) {
  command_.device_ = &device;
}

void Task::define_access(std::string_view name, DType dtype, bool writes) {
  macros_ += text(
      "typedef {1} {0}_t;\n#define decode_{0}(v) {2}\n#define {0}(i) decode_{0}({0}_data[i])\n",
      name, compute_type(dtype), decoded(dtype, "(v)"));
  if (!writes) return;
  macros_ += text("#define encode_{0}(v) {1}\n#define set_{0}(i, v) {0}_data[i] = encode_{0}(v)\n",
                  name, encoded(dtype, "v"));
}

Task& Task::add_array(std::string_view name, const Array& array, bool writes) {
  const char* qualifier = writes ? "" : "const ";
  cover(array.size);
  command_.arrays_.push_back(array);
  parameters_ += text("GLOBAL {1}char* {0}_base, u64 {0}_offset, ", name, qualifier);
  declarations_ += text("GLOBAL {1}{2}* {0}_data = (GLOBAL {1}{2}*)({0}_base + {0}_offset);\n",
                        name, qualifier, storage_type(array.dtype));
  define_access(name, array.dtype, writes);
  return *this;
}

Task& Task::reads(std::string_view name, const Array& array) {
  return add_array(name, array, false);
}

Task& Task::writes(std::string_view name, const Array& array) {
  return add_array(name, array, true);
}

Task& Task::reads_if_given(std::string_view name, const Setup& s, size_t i) {
  const bool is_given = s.has(i) && s.size(i) > 0;
  define(text("HAS_{}", name), is_given ? 1 : 0);
  return is_given ? reads(name, input(s, i)) : *this;
}

size_t Roster::capacity(const GpuDevice& device, size_t arrays) {
  constexpr size_t kOtherArguments = 128;
  return (device.driver().abilities().argument_bytes - kOtherArguments) / (8 * (arrays + 2));
}

Task& Task::takes(Roster roster, const Strings& names) {
  const size_t count = roster.members.size();
  // Few lengths are used, since each takes a program. NVRTC would copy a shorter one to the stack.
  const size_t room = std::min(std::max<size_t>(std::bit_ceil(count), 16),
                               Roster::capacity(*command_.device_, names.size()));
  macros_ += text(
      "struct Roster {{ struct {{ void* arrays[{}]; i64 size, first_group; }} members[{}]; }};\n",
      names.size(), room);
  declarations_ += R"(
    int member = 0;
    for (int end = member_count; end - member > 1;) {
      const int middle = (member + end) / 2;
      if (roster.members[middle].first_group <= GROUP_INDEX) member = middle;
      else end = middle;
    }
    const idx size = roster.members[member].size;
    const idx own_group = GROUP_INDEX - roster.members[member].first_group;
  )";
  for (size_t k = 0; k < names.size(); ++k) {
    const DType dtype = roster.members[0].arrays[k].dtype;
    declarations_ += text("{1}* {0}_data = ({1}*)roster.members[member].arrays[{2}];\n", names[k],
                          storage_type(dtype), k);
    define_access(names[k], dtype, true);
  }
  for (const Roster::Member& member : roster.members) cover(member.size);
  command_.roster_ = std::make_shared<const Roster>(std::move(roster));
  command_.roster_words_ = room * (names.size() + 2);
  return index("member_count", static_cast<int64_t>(count));
}

void Task::cover(int64_t magnitude) {
  needs_wide_index_ |= magnitude >= kMaxNarrowIndex || magnitude <= -kMaxNarrowIndex;
}

Task& Task::index(std::string_view name, int64_t value) {
  cover(value);
  numbers_.push_back({std::string(name), "idx", wide(value)});
  return *this;
}

Task& Task::indices(std::string_view name, const Ints& values) {
  if (numbers_.size() + values.size() > kMaxNumbers) return constants(name, values);
  Strings items;
  for (const int64_t value : values)
    index(items.emplace_back(text("{}_{}", name, items.size())), value);
  declarations_ += text("const idx {}[] = {{{}}};\n", name, join(items));
  return *this;
}

Task& Task::constants(std::string_view name, const Ints& values) {
  Strings items;
  for (const int64_t value : values) {
    items.push_back(std::to_string(value));
    cover(value);
  }
  declarations_ += text("const idx {}[] = {{{}}};\n", name, join(items));
  return *this;
}

Task& Task::number(std::string_view name, const Tensor& scalar) {
  const DType dtype = widened(scalar.dtype());
  Number& number = numbers_.emplace_back(Number{std::string(name), compute_type(dtype), {}});
  if (dtype == DType::kFloat64) {
    number.value = wide(std::bit_cast<int64_t>(scalar.to_double()));
  } else if (dtype == DType::kFloat32) {
    number.value = narrow(std::bit_cast<int32_t>(static_cast<float>(scalar.to_double())));
  } else if (size_of(dtype) == 8) {
    number.value = wide(scalar.to_int());
  } else {
    number.value = narrow(static_cast<int32_t>(scalar.to_int()));
    if (size_of(dtype) < 4) number.type = "i32";
  }
  return *this;
}

Task& Task::define(std::string_view name, std::string_view value) {
  macros_ += text("#define {} ", name);
  for (const char c : value) c == '\n' ? macros_ += " \\\n" : macros_ += c;
  macros_ += " \n";
  return *this;
}

Task& Task::include(std::string_view source) {
  macros_ += source;
  return *this;
}

Task& Task::may_fail(const Node& node, std::string_view message) {
  const size_t gap = message.find("{}");
  Fault fault = {text("{}: {}", node.describe(), message.substr(0, gap)), {}};
  if (gap != std::string_view::npos) fault.after = message.substr(gap + 2);
  command_.fault_ = std::make_shared<const Fault>(std::move(fault));
  return define("FAIL(number)", "report_fault(fault_record, fault_tag, number)");
}

Task& Task::occupies(const Footprint& footprint) {
  footprint_ = footprint;
  return footprint.shared_bytes > 0 ? define("SHARED_BYTES", footprint.shared_bytes) : *this;
}

Command Task::for_each(int64_t count, std::string_view body) {
  return index("thread_count", count)
      .in_groups(ceil_div(count, footprint_.threads),
                 text("const idx i = GROUP_INDEX * GROUP + THREAD;\n"
                      "if (i >= thread_count) return;\n{}",
                      body));
}

Command Task::in_groups(int64_t groups, std::string_view body) {
  Command command = command_;
  command.groups_ = groups;
  if (groups == 0) return command;
  require(groups <= INT32_MAX, "it is too large for one launch on a GPU; use smaller inputs");
  cover(groups);
  std::string parameters = parameters_;
  for (const auto& [name, type, value] : numbers_) {
    parameters += text("{} {}, ", type, name);
    const bool narrows = type == "idx" && !needs_wide_index_;
    command.numbers_.push_back(narrows ? narrow(static_cast<int32_t>(value.wide)) : value);
  }
  if (command.roster_) parameters += "const Roster roster, ";
  if (command.fault_) parameters += "GLOBAL i64* fault_record, int fault_tag, ";
  parameters.resize(parameters.size() - 2);
  // The prefix keeps the name from the languages' own, and from those of the arrays.
  const std::string name = "onward_" + name_;
  command.program_ = &command.device_->program(
      name,
      text("#define GROUP {}\n#define GROUPS_TOGETHER {}\n#define INDEX_TYPE {}\n",
           footprint_.threads, footprint_.groups_together, needs_wide_index_ ? "i64" : "i32"),
      text("{}\nKERNEL {}({}) {{\n{}{}\n}}\n", macros_, name, parameters, declarations_, body),
      footprint_);
  return command;
}

}  // namespace onward::gpu
