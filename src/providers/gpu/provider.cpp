#include "providers/gpu/provider.h"

#include "providers/gpu/device/dialect.h"
#include "providers/gpu/device/replayer.h"
#include "providers/gpu/kernels/table.h"
#include "providers/gpu/lowering/lowering.h"

namespace onward::gpu {
namespace {

class GpuProvider final : public Provider {
 public:
  explicit GpuProvider(Settings settings)
      : settings_(std::move(settings)), table_({*settings_.device, settings_.rounding}) {}

  std::string_view name() const override { return settings_.name; }
  std::shared_ptr<Device> device() const override { return settings_.device; }

  ProviderFeatures features() const override {
    return {.bf16_products = settings_.has_bf16_products,
            .replays = settings_.replays,
            .prefers_float16 = settings_.has_fp16_products,
            .prefers_bfloat16 = settings_.has_bf16_products,
            .memory_limit = {settings_.memory_limit, "gpu_mem_limit"}};
  }

  bool claims(const Node& node) const override { return table_.find(node) != nullptr; }

  std::string refusal(const Node& node) const override {
    if (!table_.knows(node)) return text("has no kernel for {}", node.op().short_name());
    return text("has no kernel for {} with these attributes and the inputs {}",
                node.op().short_name(), input_types(node));
  }

  void define_ops(OpRegistry& ops) const override { define_private_ops(ops); }

  void lower(Graph& graph, const Lowering& given) const override {
    Lowering lowering = given;
    if (!settings_.has_bf16_products) lowering.precision = Precision::kFloat32;
    lower_graph(graph, lowering, table_.gpu().abilities, settings_.rounding);
  }

  Kernel kernel(const Node& node) const override {
    const KernelTable::Factory* factory = table_.find(node);
    if (factory == nullptr) fail(ErrorCode::kNotImplemented, "{} {}", name(), refusal(node));
    return (*factory)(node);
  }

  std::unique_ptr<Replayer> create_replayer() const override {
    return std::make_unique<GpuReplayer>(*settings_.device);
  }

  void begin_run() const override {
    if (settings_.begin_run) settings_.begin_run();
  }

 private:
  Settings settings_;
  KernelTable table_;
};

}  // namespace

std::shared_ptr<const Provider> make_provider(Settings settings) {
  return std::make_shared<GpuProvider>(std::move(settings));
}

}  // namespace onward::gpu
