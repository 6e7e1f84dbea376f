#include "ort_api/plug_ins/provider.h"

#include <algorithm>
#include <unordered_set>

#include "ort_api/objects/status.h"
#include "ort_api/plug_ins/known_gaps.h"
#include "ort_api/plug_ins/node_kernel.h"
#include "ort_api/plug_ins/regions.h"

namespace onward::ort {
namespace {

/// A plug-in with kernels is asked about one node at a time, as any provider is. One that compiles
/// is shown whole graphs first. A plug-in may do both.
class HostedProvider final : public Provider {
 public:
  HostedProvider(Factory& factory, const ProviderOptions& options)
      : name_(factory.name()),
        instance_(Instance::create(factory, options)),
        regions_(std::make_unique<Regions>(instance_, name_)) {
    if (ep()->ort_version_supported < 24) return;
    if (ep()->GetKernelRegistry != nullptr) check(ep()->GetKernelRegistry(ep(), &registry_));
    if (ep()->IsConcurrentRunSupported != nullptr)
      check(ep()->IsConcurrentRunSupported(ep(), &has_concurrent_runs_));
  }

  OrtEp* ep() const { return instance_.provider.get(); }
  std::string_view name() const override { return name_; }
  std::shared_ptr<Device> device() const override { return instance_.host.device; }

  ProviderFeatures features() const override {
    const bool is_on_host = device() == host_device();
    return {.memory_pattern = is_on_host,
            .concurrent_runs = has_concurrent_runs_,
            .takes_parts = registry_ != nullptr,
            // Onward makes no streams for it, so all its work goes to its default one.
            .has_one_queue = true,
            .compiles_regions = ep()->Compile != nullptr};
  }

  void define_ops(OpRegistry& ops) const override { ops.add(regions_->definition()); }

  void take_regions(Graph& graph, const Metadata& metadata,
                    FunctionRef<bool(const Node&)> is_free) const override {
    name_uniquely(graph);
    std::vector<const Node*> shown;
    for (const Node& node : graph.nodes()) {
      if (can_be_shown(node) && is_free(node)) shown.push_back(&node);
    }
    if (shown.empty()) return;
    std::vector<OrtEpGraphSupportInfo::Region> wanted = ask(shown, metadata).regions;
    std::unordered_set<const Node*> taken;
    for (OrtEpGraphSupportInfo::Region& region : wanted)
      std::erase_if(region.nodes, [&](const Node* node) { return !taken.insert(node).second; });
    for (const OrtEpGraphSupportInfo::Region& region : wanted)
      regions_->take(graph, region, metadata);
  }

  bool claims(const Node& node) const override {
    if (regions_->is_region(node)) return true;
    if (!has_kernel(node)) return false;
    const std::array shown = {&node};
    return !ask(shown, {}).single_nodes.empty();
  }

  std::string refusal(const Node& node) const override {
    if (const std::string_view gap = known_gap(name_, node); registry_ != nullptr && !gap.empty())
      return text("has no {} for {}", node.op().name, gap);
    return registry_ == nullptr || has_kernel(node) ? "declined it" : Provider::refusal(node);
  }

  Kernel kernel(const Node& node) const override {
    if (regions_->is_region(node)) return regions_->kernel(node);
    return make_node_kernel(instance_, *registry_->find(node), node);
  }

  void begin_run() const override {
    if (ep()->OnRunStart != nullptr) check(ep()->OnRunStart(ep(), &run_options_));
  }
  void end_run() const override {
    if (ep()->OnRunEnd != nullptr) check(ep()->OnRunEnd(ep(), &run_options_, true));
  }

 private:
  bool has_kernel(const Node& node) const {
    return registry_ != nullptr && can_be_shown(node) && !node.op().is(kDynamic) &&
           registry_->find(node) != nullptr && known_gap(name_, node).empty();
  }

  OrtEpGraphSupportInfo ask(std::span<const Node* const> nodes, const Metadata& metadata) const {
    const OrtGraph view(nodes, metadata, false);
    OrtEpGraphSupportInfo support = {registry_};
    with_context([&] { check(ep()->GetCapability(ep(), &view, &support)); }, [&] { return name_; });
    return support;
  }

  std::string name_;
  Instance instance_;
  std::unique_ptr<Regions> regions_;
  const OrtKernelRegistry* registry_ = nullptr;
  bool has_concurrent_runs_ = true;
  OrtRunOptions run_options_;
};

}  // namespace

std::shared_ptr<const Provider> make_plug_in_provider(Factory& factory,
                                                      const ProviderOptions& options) {
  return std::make_shared<HostedProvider>(factory, options);
}

void set_dynamic_options(const Providers& providers, const Entries& options) {
  const OrtKeyValuePairs pairs(options);
  for (const auto& provider : providers) {
    const auto* hosted = dynamic_cast<const HostedProvider*>(provider.get());
    if (hosted == nullptr || hosted->ep()->SetDynamicOptions == nullptr) continue;
    check(hosted->ep()->SetDynamicOptions(hosted->ep(), pairs.keys().data(), pairs.values().data(),
                                          options.size()));
  }
}

}  // namespace onward::ort
