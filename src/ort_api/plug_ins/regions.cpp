#include "ort_api/plug_ins/regions.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/builder.h"
#include "ort_api/kernels/kernel_context.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {

struct OrtNodeComputeContext {
  const std::string& node_name;
};

namespace {

/// Orders the graph so that each part of the region is consecutive, and returns those parts. A
/// node's stage counts how often a path to it has left the region.
std::vector<std::vector<Node*>> gather_parts(Graph& graph, const std::vector<const Node*>& nodes) {
  const std::unordered_set<const Node*> region(nodes.begin(), nodes.end());
  // Those outside have even positions, and those inside the odd one after it.
  std::unordered_map<const Node*, int> positions;
  int last_effect = 0;
  for (const Node& node : graph.nodes()) {
    int position = node.has_effect() ? last_effect : 0;
    for (const Value* input : node.inputs()) {
      if (input != nullptr && input->producer() != nullptr)
        position = std::max(position, positions.at(input->producer()));
    }
    if (region.contains(&node) != (position % 2 == 1)) ++position;
    if (node.has_effect()) last_effect = position;
    positions[&node] = position;
  }
  graph.nodes().sort(
      [&](const Node& a, const Node& b) { return positions.at(&a) < positions.at(&b); });
  std::map<int, std::vector<Node*>> by_position;
  for (Node& node : graph.nodes()) {
    if (region.contains(&node)) by_position[positions.at(&node)].push_back(&node);
  }
  std::vector<std::vector<Node*>> parts;
  parts.reserve(by_position.size());
  for (auto& entry : by_position) parts.push_back(std::move(entry.second));
  return parts;
}

Values sources_of(const std::vector<const OrtValueInfo*>& infos) {
  Values values;
  for (const OrtValueInfo* info : infos) values.push_back(info->source);
  return values;
}

}  // namespace

class Regions::Compiled {
 public:
  Compiled(const Instance& instance, std::span<const Node* const> nodes, const Metadata& metadata,
           bool copies_constants)
      : instance_(instance),
        graph_(std::make_unique<OrtGraph>(nodes, metadata, !copies_constants)),
        node_{.message = {metadata.graph_name, metadata.graph_name},
              .inputs = graph_->inputs,
              .outputs = graph_->outputs} {
    for (const OrtValueInfo* output : graph_->outputs)
      outputs_.push_back({output->source->facts.type, output->source->facts.shape});
  }
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;
  ~Compiled() {
    if (state_) functions_->ReleaseState(functions_, *state_);
    OrtEp* provider = instance_.provider.get();
    if (functions_ != nullptr) provider->ReleaseNodeComputeInfos(provider, &functions_, 1);
  }

  const OrtNode& node() const { return node_; }
  const std::vector<Facts>& outputs() const { return outputs_; }

  void compile() {
    const OrtGraph* graph = graph_.get();
    const OrtNode* node = &node_;
    OrtNode* context_node = nullptr;
    OrtEp* provider = instance_.provider.get();
    check(provider->Compile(provider, &graph, &node, 1, &functions_, &context_node));
    delete context_node;
    if (functions_ == nullptr) fail(ErrorCode::kFail, "it gave no functions for the region");
    OrtNodeComputeContext context = {node_.message.name};
    void* state = nullptr;
    check(functions_->CreateState(functions_, &context, &state));
    state_ = state;
  }

  /// A plug-in may not keep what it was shown.
  void forget_graph() {
    node_.inputs.clear();
    node_.outputs.clear();
    graph_.reset();
  }

  /// `constants` holds those of the node's inputs that are on the device already.
  std::vector<Datum> run(const DynamicCall& call, const std::vector<OrtValue>& constants) const {
    std::vector<OrtValue> inputs = constants;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].has_value()) inputs[i] = value_on(instance_.host.device, call.tensor(i));
    }
    const auto make_output = [&](size_t i, Shape shape) {
      const std::optional<Dims>& known = outputs_[i].shape;
      if (known && !std::ranges::equal(*known, to_dims(shape), std::not_fn(differ)))
        fail(ErrorCode::kFail, "expected output {} to have the shape {}, got {}", i, *known, shape);
      return allocate_in_run(call.run, instance_.host.device, outputs_[i].type.dtype,
                             std::move(shape));
    };
    OrtKernelContext context = {instance_.host, call.run, std::move(inputs),
                                std::vector<OrtValue>(outputs_.size()), make_output};
    context.compute([&] { return functions_->Compute(functions_, *state_, &context); });
    const std::vector<Tensor> results = context.results(call.node);
    return {results.begin(), results.end()};
  }

 private:
  const Instance& instance_;
  std::unique_ptr<OrtGraph> graph_;
  OrtNode node_;
  std::vector<Facts> outputs_;
  OrtNodeComputeInfo* functions_ = nullptr;
  std::optional<void*> state_;
};

Regions::Regions(Instance instance, const std::string& provider)
    : instance_(std::move(instance)), provider_(provider), op_("onward." + provider + ".Region") {}

Regions::~Regions() = default;

OpDef Regions::definition() const {
  // What was proven of the outputs before the region was taken still holds.
  const auto restore = [this](Inference& c) {
    std::ranges::copy(compiled(c.node).outputs(), &c.out());
  };
  return {.name = op_,
          .signature = "any?... -> *...",
          .attributes = {"index"},
          .traits = kDynamic | kEffect | kAnyRank,
          .types = restore};
}

void Regions::take(Graph& graph, const OrtEpGraphSupportInfo::Region& wanted,
                   const Metadata& metadata) {
  for (const std::vector<Node*>& part : gather_parts(graph, wanted.nodes))
    compile(graph, part, metadata, wanted.copies_constants);
}

void Regions::compile(Graph& graph, std::span<Node* const> nodes, Metadata metadata,
                      bool copies_constants) {
  // Plug-ins file what they compile under this name.
  static std::atomic<int64_t> serial = 0;
  metadata.graph_name = text("{}_region_{}", provider_, serial++);
  const std::vector<const Node*> shown(nodes.begin(), nodes.end());
  auto owned = std::make_unique<Compiled>(instance_, shown, metadata, copies_constants);
  Compiled& region = *owned;
  with_context([&] { region.compile(); },
               [&] {
                 return text("{} cannot compile the region from {}", provider_,
                             nodes[0]->describe());
               });
  const Values inputs = sources_of(region.node().inputs);
  const Values outputs = sources_of(region.node().outputs);
  region.forget_graph();
  std::unique_lock lock(mutex_);
  const size_t index = all_.size();
  all_.push_back(std::move(owned));
  lock.unlock();

  Builder b(graph, nodes[0]);
  b.name_nodes(metadata.graph_name);
  const Values results = b.node(op_, inputs, {{"index", index}}, outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    results[i]->name = outputs[i]->name;
    graph.replace_uses(outputs[i], results[i]);
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) graph.discard(**node);
}

const Regions::Compiled& Regions::compiled(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return *all_.at(node.integer("index"));
}

Kernel Regions::kernel(const Node& node) const {
  std::vector<OrtValue> constants;
  for (const Value* input : node.inputs()) {
    const Tensor* constant = input->constant();
    constants.push_back(constant != nullptr ? value_on(instance_.host.device, constant->owned())
                                            : OrtValue());
  }
  return {.run_dynamic = [&region = compiled(node), constants](const DynamicCall& call) {
    return region.run(call, constants);
  }};
}

void serve_regions() {
  serve<&OrtEpApi::NodeComputeContext_NodeName>(
      [](const OrtNodeComputeContext& context) { return context.node_name.c_str(); });
}

}  // namespace onward::ort
