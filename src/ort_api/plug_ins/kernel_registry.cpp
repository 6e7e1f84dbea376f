#include "ort_api/plug_ins/kernel_registry.h"

#include <algorithm>

#include "ort_api/abi/plug_in_types.h"
#include "ort_api/objects/serve.h"
#include "ort_api/plug_ins/type_parameters.h"

namespace onward::ort {

struct OrtDataType {
  DType dtype;
};

struct OrtKernelDefBuilder : OrtKernelDef {};

namespace {

OrtMemType memory_at(const std::map<size_t, OrtMemType>& memories, size_t index) {
  const auto found = memories.find(index);
  return found != memories.end() ? found->second : OrtMemTypeDefault;
}

bool has_types_for(const OrtKernelDef& definition, const Node& node) {
  const std::vector<BoundType> operands = bind_type_parameters(node);
  return std::ranges::all_of(definition.types, [&](const auto& constraint) {
    return std::ranges::all_of(operands, [&](const BoundType& operand) {
      return operand.parameter != constraint.first || constraint.second.contains(operand.dtype);
    });
  });
}

const Node* source_of(const OrtNode& node) {
  require(node.source != nullptr, "expected a node of the graph that the plug-in was given");
  return node.source;
}

void serve_kernel_def_builders() {
  using Api = OrtEpApi;
  using Builder = OrtKernelDefBuilder;
  serve_lifetime<&Api::CreateKernelDefBuilder, &Api::ReleaseKernelDefBuilder, Builder>();
  serve<&Api::KernelDefBuilder_SetOperatorType>(
      [](Builder& b, const std::string& op) { b.op = op; });
  serve<&Api::KernelDefBuilder_SetDomain>(
      [](Builder& b, const std::string& domain) { b.domain = onnx::domain_name(domain); });
  serve<&Api::KernelDefBuilder_SetExecutionProvider>(
      [](Builder& b, const std::string& provider) { b.provider = provider; });
  serve<&Api::KernelDefBuilder_SetSinceVersion>([](Builder& b, int first, int last) {
    b.first_opset = first;
    b.last_opset = last;
  });
  serve<&Api::KernelDefBuilder_SetInputMemType>(
      [](Builder& b, size_t index, OrtMemType use) { b.input_memory[index] = use; });
  serve<&Api::KernelDefBuilder_SetOutputMemType>(
      [](Builder& b, size_t index, OrtMemType use) { b.output_memory[index] = use; });
  serve<&Api::KernelDefBuilder_AddTypeConstraint>(
      [](Builder& b, const std::string& parameter, const OrtDataType* const* types, size_t count) {
        for (const OrtDataType* type : all_given(types, count, "types"))
          b.types[parameter].insert(type->dtype);
      });
  // Each output gets memory of its own, into which such a kernel copies.
  serve<&Api::KernelDefBuilder_AddInputOutputAliases,
        &Api::KernelDefBuilder_AddInputOutputMutableAliases>(
      [](Builder&, const int*, const int*, size_t) {});
  serve<&Api::KernelDefBuilder_Build>(
      [](Builder& b, OrtKernelDef*& out) { out = new OrtKernelDef(b); });
  serve<&Api::GetTensorDataType>([](ONNXTensorElementDataType number, const OrtDataType*& out) {
    static const auto types = [] {
      std::array<OrtDataType, kDTypeCount> all = {};
      for (size_t i = 0; i < all.size(); ++i) all[i].dtype = static_cast<DType>(i);
      return all;
    }();
    out = &types[static_cast<size_t>(dtype_numbered(number))];
  });
}

void serve_kernel_defs() {
  using Api = OrtEpApi;
  using Def = const OrtKernelDef;
  serve<&Api::ReleaseKernelDef>([](OrtKernelDef* definition) { delete definition; });
  serve<&Api::KernelDef_GetOperatorType>([](Def& def) { return def.op.c_str(); });
  serve<&Api::KernelDef_GetDomain>([](Def& def) { return def.domain.c_str(); });
  serve<&Api::KernelDef_GetExecutionProvider>([](Def& def) { return def.provider.c_str(); });
  serve<&Api::KernelDef_GetSinceVersion>([](Def& def, int& first, int& last) {
    first = def.first_opset;
    last = def.last_opset;
  });
  serve<&Api::KernelDef_GetInputMemType>(
      [](Def& def, size_t index, OrtMemType& out) { out = memory_at(def.input_memory, index); });
  serve<&Api::KernelDef_GetOutputMemType>(
      [](Def& def, size_t index, OrtMemType& out) { out = memory_at(def.output_memory, index); });
}

void serve_support_infos() {
  using Api = OrtEpApi;
  using Support = OrtEpGraphSupportInfo;
  serve<&Api::EpGraphSupportInfo_LookUpKernel>(
      [](Support& support, const OrtNode& node, const OrtKernelDef*& out) {
        const auto* kernel =
            support.registry != nullptr ? support.registry->find(*source_of(node)) : nullptr;
        out = kernel != nullptr ? &kernel->definition : nullptr;
      });
  serve<&Api::EpGraphSupportInfo_AddSingleNode>([](Support& support, const OrtNode& node) {
    support.single_nodes.push_back(source_of(node));
  });
  serve<&Api::EpGraphSupportInfo_AddNodesToFuse>([](Support& support, const OrtNode* const* nodes,
                                                    size_t count,
                                                    const OrtNodeFusionOptions* options) {
    require(count > 0, "expected at least one node to fuse");
    Support::Region region = {{}, options != nullptr && options->drop_constant_initializers};
    for (const OrtNode* node : all_given(nodes, count, "nodes"))
      region.nodes.push_back(source_of(*node));
    support.regions.push_back(std::move(region));
  });
}

}  // namespace

bool OrtKernelDef::reads_on_host(size_t input) const {
  return memory_at(input_memory, input) != OrtMemTypeDefault;
}

bool OrtKernelDef::writes_on_host(size_t output) const {
  return memory_at(output_memory, output) != OrtMemTypeDefault;
}

const OrtKernelRegistry::Entry* OrtKernelRegistry::find(const Node& node) const {
  const Entry* best = nullptr;
  const auto [begin, end] = kernels.equal_range(node.op().name);
  for (auto it = begin; it != end; ++it) {
    // The node means the same in each opset from its `since` on. A kernel with no last opset is for
    // its first alone, since a later one may have changed the operator.
    const OrtKernelDef& def = it->second.definition;
    const int newest = def.last_opset == INT_MAX ? def.first_opset : def.last_opset;
    if (newest < node.op().since || !has_types_for(def, node)) continue;
    if (best == nullptr || def.first_opset > best->definition.first_opset) best = &it->second;
  }
  return best;
}

void serve_kernel_registries() {
  serve_kernel_def_builders();
  serve_kernel_defs();
  serve_support_infos();
  serve_lifetime<&OrtEpApi::CreateKernelRegistry, &OrtEpApi::ReleaseKernelRegistry,
                 OrtKernelRegistry>();
  serve<&OrtEpApi::KernelRegistry_AddKernel>([](OrtKernelRegistry& registry,
                                                const OrtKernelDef& def, OrtKernelCreateFunc create,
                                                void* state) {
    require(create != nullptr, "expected a function that creates the kernel of {}", def.op);
    registry.kernels.emplace(def.domain.empty() ? def.op : def.domain + "." + def.op,
                             OrtKernelRegistry::Entry{def, create, state});
  });
  serve<&OrtEpApi::ReleaseKernelImpl>([](OrtKernelImpl& kernel) { kernel.Release(&kernel); });
}

}  // namespace onward::ort
