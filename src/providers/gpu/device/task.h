// Writing a kernel together with its arguments, so that the two cannot disagree:
//
//   Task(device, "scale").reads("x", input(s, 0)).writes("y", output(s)).real("factor", 2)
//       .for_each(s.size(), "set_y(i, x(i) * factor);")
//
// Types, ranks and whatever is defined become part of the source. Sizes are arguments, so a new
// shape seldom needs a new program.
#pragma once

#include "providers/gpu/device/device.h"
#include "runtime/kernel.h"

namespace onward::gpu {

/// An Array is an array in the device's memory.
struct Array {
  enum class Kind : uint8_t { kFixed, kInput, kOutput, kScratch };

  /// Unless it is fixed, it has only an offset, from the start of what `kind` and `number` name.
  Address address = {};
  DType dtype = DType::kUndefined;
  int64_t size = 0;
  Kind kind = Kind::kFixed;
  size_t number = 0;
  /// This buffer holds the array, if its address is fixed.
  std::shared_ptr<Buffer> owner = {};

  /// Returns the same bytes, as elements of another type.
  Array as(DType other) const;
  /// Returns the array as unsigned integers, for a kernel that only moves elements.
  Array raw() const;
  /// Returns it as words of 8 bytes if each run of this many elements is whole words, and otherwise
  /// raw. Its size must be a multiple of `run`.
  Array in_words(int64_t run) const;
  Address locate(const Call& call) const;
};

Array input(const Setup& s, size_t i = 0);
/// Returns `Array()` if the node lacks the input.
Array input_if_given(const Setup& s, size_t i);
Array output(const Setup& s, size_t i = 0);
Array scratch(Setup& s, DType dtype, int64_t size);
/// Returns a copy of a host tensor, which lasts as long as the commands that read it.
Array table(GpuDevice& device, const Tensor& contents);

GpuStream& stream_of(const Call& call, GpuDevice& device);

/// Tells the run's profile, if it has one, that this kernel or library does some of the node's
/// work.
void credit(const Call& call, std::string_view kernel);

/// A Roster lists the operands of many tensors, as one argument of a kernel. Each tensor is a
/// member, and has the groups from its `first_group` to the next member's.
struct Roster {
  struct Member {
    std::vector<Array> arrays;
    int64_t size;
    int64_t first_group;
  };

  /// Returns how many members with this many arrays each fit a kernel's arguments.
  static size_t capacity(const GpuDevice& device, size_t arrays);

  std::vector<Member> members;
};

/// A Command is a compiled kernel with its arguments. It is a Launch.
class Command {
 public:
  void operator()(const Call& call) const { enqueue(stream_of(call, *device_), &call); }
  /// Without a call, all its arrays must be fixed.
  void enqueue(GpuStream& stream, const Call* call = nullptr) const;

 private:
  friend class Task;

  GpuDevice* device_ = nullptr;
  const Program* program_ = nullptr;
  int64_t groups_ = 0;
  std::vector<Array> arrays_;
  std::shared_ptr<const Fault> fault_;
  std::vector<Argument> numbers_;
  std::shared_ptr<const Roster> roster_;
  size_t roster_words_ = 0;
};

/// Returns a launch that runs these one after another.
Launch in_order(std::vector<Launch> launches);

/// Copies of a task can go on to become different kernels.
class Task {
 public:
  Task(GpuDevice& device, std::string name);

  /// Returns whether the device compiles CUDA's tier.
  bool has_warps() const { return command_.device_->driver().abilities().has_warps; }

  /// Defines `x(i)`, which gives element i as the compute type `x_t`.
  Task& reads(std::string_view name, const Array& array);
  /// Defines `set_y(i, value)` as well. For an element as it is stored, there are
  /// `decode_y(stored)` and `encode_y(value)`.
  Task& writes(std::string_view name, const Array& array);
  /// Defines HAS_ and the name, as 1 or 0, and reads the input if the node has it.
  Task& reads_if_given(std::string_view name, const Setup& s, size_t i);
  /// Gives each group its member's arrays under these names, as `writes` would. It also gets the
  /// member's `size`, and `own_group`, which counts from the member's first. The device must have
  /// warps.
  Task& takes(Roster roster, const Strings& names);

  /// Adds an argument of type `idx`.
  Task& index(std::string_view name, int64_t value);
  /// Adds an array of `idx`, which must not be empty.
  Task& indices(std::string_view name, const Ints& values);
  /// Adds such an array, whose numbers are written into the source.
  Task& constants(std::string_view name, const Ints& values);
  /// Adds a host tensor's one element, in its compute type.
  Task& number(std::string_view name, const Tensor& scalar);
  Task& real(std::string_view name, float value) { return number(name, Tensor::scalar(value)); }

  /// Defines a macro. It may have parameters and several lines.
  Task& define(std::string_view name, std::string_view value);
  Task& define(std::string_view name, int64_t value) { return define(name, std::to_string(value)); }
  /// Adds functions or macros before the kernel.
  Task& include(std::string_view source);
  /// Defines FAIL(number). The run then ends in this error, in which the number replaces "{}". The
  /// kernel goes on, and must keep within its arrays.
  Task& may_fail(const Node& node, std::string_view message);

  /// Gives each group other threads, or shared memory of SHARED_BYTES. The device must have warps.
  Task& occupies(const Footprint& footprint);

  /// Runs `body` in a thread for each `i` below `count`. It may return, and has no barrier.
  Command for_each(int64_t count, std::string_view body);
  Command in_groups(int64_t groups, std::string_view body);

 private:
  struct Number {
    std::string name;
    std::string_view type;
    Argument value;
  };

  Task& add_array(std::string_view name, const Array& array, bool writes);
  void define_access(std::string_view name, DType dtype, bool writes);
  void cover(int64_t magnitude);

  std::string name_;
  Command command_;
  std::string macros_;
  std::string parameters_;
  std::string declarations_;
  Footprint footprint_;
  std::vector<Number> numbers_;
  bool needs_wide_index_ = false;
};

}  // namespace onward::gpu
