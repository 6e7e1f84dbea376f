// All that the provider needs of Direct3D and DirectML. The rest of it is portable.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "base/memory/device.h"
#include "providers/dml/device/api.h"

namespace onward::dml {

struct Capabilities {
  FeatureLevel level;
  std::set<DataType> types;
};

/// A Binding is part of a resource. An absent tensor has no handle.
struct Binding {
  Address address = {};
  size_t bytes = 0;
};

/// This is an operator that has been compiled and initialized.
class Compiled {
 public:
  virtual ~Compiled() = default;
};

/// An Engine serves one adapter. It does its work in the order in which it is queued, so memory may
/// be freed, and an operator dropped, while earlier work needs it. One thread at a time calls it.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual Capabilities capabilities() const = 0;

  /// Each allocation is a resource of its own.
  virtual void* allocate(size_t bytes) = 0;
  virtual void free(void* handle) noexcept = 0;

  /// There is a binding for each input. Those that DirectML owns are read now.
  virtual std::shared_ptr<Compiled> compile(const OperatorDesc& description,
                                            std::span<const Binding> owned,
                                            bool uses_metacommands) = 0;
  /// The inputs that DirectML owns are absent.
  virtual void dispatch(const std::shared_ptr<Compiled>& compiled, std::span<const Binding> inputs,
                        std::span<const Binding> outputs) = 0;

  /// `source` may be reused at once.
  virtual void write(Address target, const void* source, size_t bytes) = 0;
  /// `target` is filled by the time that `finish` returns or throws.
  virtual void read(void* target, Address source, size_t bytes) = 0;
  /// Copies between two different resources.
  virtual void copy(Address target, Address source, size_t bytes) = 0;
  virtual void finish() = 0;
};

struct Adapter {
  std::string name;
  /// These two are PCI's numbers.
  uint32_t vendor_id;
  uint32_t device_id;
  bool has_software_flag;
  uint64_t own_memory;
  std::function<std::unique_ptr<Engine>()> open;
};

/// Lists the adapters that support Direct3D 12, in Windows' order. It adds the paths of what it
/// loads to `libraries`. Throws Unavailable.
std::vector<Adapter> find_adapters(std::vector<std::string>& libraries);

}  // namespace onward::dml
