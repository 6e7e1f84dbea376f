#include "providers/dml/provider.h"

#include <atomic>

#include "base/system/shared_library.h"
#include "ops/attention/paged_attention.h"
#include "ops/registry.h"
#include "providers/common/options.h"
#include "providers/dml/kernels/attention/write_rows.h"
#include "providers/dml/kernels/fused.h"
#include "providers/dml/launch.h"
#include "providers/dml/lowering.h"

namespace onward::dml {
namespace {

constexpr std::string_view kName = "DmlExecutionProvider";

/// DirectML keeps a copy of the weights that it owns for each operator, and so for each shape. They
/// are handed over for the first, unless a product is likely to see many.
bool is_worth_owning(const Node& node) {
  return node.is("Conv") || node.is(kFusedConv) || node.output()->facts.static_shape();
}

class DmlProvider final : public Provider {
 public:
  DmlProvider(std::shared_ptr<DmlDevice> device, bool uses_metacommands)
      : device_(std::move(device)),
        target_{*device_, uses_metacommands},
        table_(device_->capabilities()) {
    define_private_ops(*ops_);
  }

  std::string_view name() const override { return kName; }
  std::shared_ptr<Device> device() const override { return device_; }

  // DirectML refuses a resource that is both an input and an output, even in different parts.
  ProviderFeatures features() const override {
    return {.memory_pattern = false,
            .parallel_execution = false,
            .has_one_queue = true,
            .gathers_paged_cache = true};
  }

  bool claims(const Node& node) const override {
    return node.is(ops::kWriteRows) || table_.accepts(node);
  }

  std::string refusal(const Node& node) const override {
    if (!table_.knows(node)) return text("has no operator for {}", node.op().short_name());
    return text(
        "has no operator for {} with these attributes and the inputs {}, at feature level {}",
        node.op().short_name(), input_types(node),
        static_cast<int>(device_->capabilities().level) >> 12);
  }

  void define_ops(OpRegistry& ops) const override { define_private_ops(ops); }
  void lower(Graph& graph, const Lowering& lowering) const override {
    lower_graph(graph, lowering);
  }

  Kernel kernel(const Node& node) const override {
    if (node.is(ops::kWriteRows)) return {[this](Setup& s) { return write_rows(s, *device_); }};
    const auto may_own = std::make_shared<std::atomic<bool>>(is_worth_owning(node));
    return {[this, may_own, &describe = table_.describer(node)](Setup& s) {
      try {
        return launch_on_device(s, describe, target_, may_own->exchange(false));
      } catch (const Inexpressible&) {
        return launch_through_host(s, *device_, ops_);
      }
    }};
  }

 private:
  std::shared_ptr<DmlDevice> device_;
  Target target_;
  OperatorTable table_;
  std::shared_ptr<OpRegistry> ops_ = std::make_shared<OpRegistry>(standard_ops());
};

/// A software adapter is slower than our CPU provider. Microsoft's Basic Render Driver lacks the
/// flag where it stands in for a display driver.
bool is_software(const Adapter& adapter) {
  return adapter.has_software_flag || (adapter.vendor_id == 0x1414 && adapter.device_id == 0x8c);
}

/// It is never destroyed, since drivers shut down in an order of their own.
class Machine {
 public:
  static Machine& get() {
    static Machine& machine = *new Machine;
    return machine;
  }

  const ProviderStatus& status() const { return status_; }
  const std::vector<Adapter>& adapters() const { return adapters_; }

  std::shared_ptr<DmlDevice> device(int index) {
    const std::lock_guard lock(mutex_);
    auto& device = devices_[index];
    if (!device) device = std::make_shared<DmlDevice>(index, adapters_[index].open());
    return device;
  }

 private:
  Machine() {
    status_ = probed([&](ProviderStatus& found) {
      adapters_ = find_adapters(found.libraries);
      std::erase_if(adapters_, is_software);
      if (adapters_.empty())
        throw Unavailable{"Windows has no GPU that supports DirectX 12",
                          "install your GPU's driver"};
      // The level is that of DirectML itself, so one adapter tells it.
      if (const FeatureLevel level = device(0)->capabilities().level; level < FeatureLevel::k4) {
        throw Unavailable{text("this DirectML has feature level {}, and Onward needs 4",
                               static_cast<int>(level) >> 12),
                          "use Windows 11, or put DirectML.dll 1.6 or later, from Microsoft's "
                          "redistributable package, in Onward's folder"};
      }
      for (const Adapter& adapter : adapters_)
        found.devices.push_back(text("{}, {} MiB", adapter.name, adapter.own_memory >> 20));
    });
  }

  std::vector<Adapter> adapters_;
  std::mutex mutex_;
  std::map<int, std::shared_ptr<DmlDevice>> devices_;
  ProviderStatus status_;
};

/// A card with memory of its own is the fast one, and the hungry one.
int choose_adapter(const ProviderOptions& given, OptionReader& options) {
  const std::vector<Adapter>& all = Machine::get().adapters();
  const int numbered = read_device_id(options, all.size());
  options.ignore({"performance_preference"});
  const auto wish = given.find("performance_preference");
  if (wish == given.end() || wish->second == "default" || given.contains("device_id"))
    return numbered;
  require(
      wish->second == "high_performance" || wish->second == "minimum_power",
      "expected performance_preference to be default, high_performance or minimum_power, got '{}'",
      wish->second);
  const auto chosen = wish->second == "minimum_power"
                          ? std::ranges::min_element(all, {}, &Adapter::own_memory)
                          : std::ranges::max_element(all, {}, &Adapter::own_memory);
  return static_cast<int>(chosen - all.begin());
}

std::shared_ptr<const Provider> create(const ProviderOptions& given) {
  OptionReader options(given);
  const int index = choose_adapter(given, options);
  const bool uses_metacommands = !options.flag("disable_metacommands", false);
  options.ignore({"device_filter", "disable_memory_arena", "enable_dynamic_graph_fusion",
                  "enable_graph_capture", "enable_graph_serialization"});
  options.finish();
  return std::make_shared<DmlProvider>(Machine::get().device(index), uses_metacommands);
}

}  // namespace

ProviderSource source() {
  return {std::string(kName), [] { return Machine::get().status(); }, create};
}

}  // namespace onward::dml
