#include "runtime/targets.h"

#include <algorithm>

#include "runtime/session.h"

namespace onward {
namespace {

/// The bytes that a tensor takes up.
struct Extent {
  explicit Extent(const Tensor& tensor) : is_foreign(!tensor.is_owned()) {
    // A device that has pointers, as CUDA has, adds the offset to the handle that it publishes.
    const Address published = tensor.device().publish(tensor.address() + tensor.byte_size());
    if (tensor.is_on_host() || published.offset == 0) {
      end = reinterpret_cast<uintptr_t>(published.handle) + published.offset;
    } else {
      device = &tensor.device();
      handle = published.handle;
      end = published.offset;
    }
    start = end - tensor.byte_size();
  }

  bool may_overlap(const Extent& other) const {
    if (device != other.device) return false;
    // Another library's handle may name a part of some other buffer, as OpenCL's sub-buffers do.
    if (handle != other.handle) return is_foreign || other.is_foreign;
    return start < other.end && other.start < end;
  }

  /// These two are null where `start` and `end` are pointers, which all devices share.
  const Device* device = nullptr;
  const void* handle = nullptr;
  uintptr_t start;
  uintptr_t end;
  bool is_foreign;
};

void add_extents(const Datum& value, std::vector<Extent>& extents) {
  if (value.is_tensor()) {
    if (value.tensor().size() > 0) extents.emplace_back(value.tensor());
  } else if (value.is_map()) {
    add_extents(value.map().keys, extents);
    add_extents(value.map().values, extents);
  } else if (value.is_sequence()) {
    for (const Datum& item : value.sequence()) add_extents(item, extents);
  }
}

std::string describe_value(const Datum& value) {
  if (!value.is_tensor()) return std::string(value.kind_name());
  return text("a {} of shape {}", Type{value.tensor().dtype()}, value.tensor().shape());
}

}  // namespace

bool Target::is(const Datum& value) const {
  if (!fits(value) || tensor.size() == 0 || &value.tensor().device() != &tensor.device())
    return false;
  return tensor.is_on_host() ? value.tensor().bytes() == tensor.bytes()
                             : value.tensor().address() == tensor.address();
}

bool are_disjoint(std::span<const Target> targets, std::span<const Feed> feeds) {
  if (targets.empty()) return true;
  std::vector<Extent> taken;
  for (const Feed& feed : feeds) add_extents(feed.value, taken);
  for (const Target& target : targets) {
    if (target.tensor.size() == 0) continue;
    const Extent own(target.tensor);
    if (std::ranges::any_of(taken, [&](const Extent& other) { return own.may_overlap(other); }))
      return false;
    taken.push_back(own);
  }
  return true;
}

bool is_expendable(const Datum& value, std::span<const Target> targets,
                   std::span<const Datum* const> live) {
  if (std::ranges::none_of(targets, [&](const Target& target) { return target.is(value); }))
    return false;
  const Extent own(value.tensor());
  std::vector<Extent> taken;
  taken.reserve(live.size());
  for (const Datum* each : live) add_extents(*each, taken);
  return std::ranges::count_if(taken,
                               [&](const Extent& other) { return own.may_overlap(other); }) == 1;
}

bool can_kernels_write(const Tensor& tensor, const Environment& environment, int device) {
  if (&tensor.device() != environment.arena(device).device().get()) return false;
  if (tensor.size() == 0 || tensor.dtype() == DType::kString) return false;
  if (tensor.is_on_host())
    return reinterpret_cast<uintptr_t>(tensor.bytes()) % size_of(tensor.dtype()) == 0;
  const size_t offset = tensor.address().offset;
  return environment.has_memory_pattern(device) ? offset % Device::kAlignment == 0 : offset == 0;
}

void require_fit(std::span<const Target> targets, std::span<const Datum> results,
                 std::span<const Port> ports) {
  for (const Target& target : targets) {
    const Datum& result = results[target.output];
    if (target.fits(result)) continue;
    fail(ErrorCode::kInvalidArgument, "the output '{}' is {}, but is bound to {}",
         ports[target.output].name, describe_value(result), describe_value(target.tensor));
  }
}

}  // namespace onward
