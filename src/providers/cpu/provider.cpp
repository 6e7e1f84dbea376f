#include "providers/cpu/provider.h"

#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/lowering.h"
#include "providers/cpu/lowering/stored_packing.h"
#include "runtime/registry.h"

namespace onward::cpu {
namespace {

class CpuProvider final : public Provider {
 public:
  explicit CpuProvider(const Isa& isa) : table_(isa.kernels) {}

  std::string_view name() const override { return kCpuProviderName; }
  std::shared_ptr<Device> device() const override { return host_device(); }

  ProviderFeatures features() const override {
    return {.bf16_products = table_.simd().bf16.multiply_panel != nullptr};
  }

  bool claims(const Node& node) const override {
    return needs_lowering(node) || table_.find(node) != nullptr;
  }

  void define_ops(OpRegistry& ops) const override { define_private_ops(ops); }

  void lower(Graph& graph, const Lowering& lowering) const override {
    lower_graph(graph, lowering, table_.simd());
  }

  std::unique_ptr<MatrixPacker> create_packer() const override {
    return make_matrix_packer(table_.simd());
  }

  Kernel kernel(const Node& node) const override {
    const KernelTable::Factory* factory = table_.find(node);
    if (factory == nullptr) fail(ErrorCode::kNotImplemented, "the CPU has no kernel for its types");
    return (*factory)(node);
  }

 private:
  KernelTable table_;
};

}  // namespace

std::shared_ptr<const Provider> make_provider(const Isa& isa) {
  return std::make_shared<CpuProvider>(isa);
}

}  // namespace onward::cpu
