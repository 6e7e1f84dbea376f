#include "runtime/evaluation.h"

#include <unordered_set>

#include "runtime/partition.h"

namespace onward {
namespace {

/// Each fold is modest, but forty in a row could double a constant to a terabyte. All of them
/// together may make this multiple of the graph's constants, and this much more.
constexpr size_t kFoldedMultiple = 8;
constexpr size_t kFoldedExtraBytes = size_t{256} << 20;
/// Shape arithmetic is always folded.
constexpr size_t kUncountedBytes = Facts::kMaxElements * sizeof(int64_t);

size_t constant_bytes(Graph& graph) {
  std::unordered_set<const Value*> seen;
  size_t bytes = 0;
  graph.for_each_graph([&](const Graph& each) {
    for (const Node& node : each.nodes()) {
      for (const Value* input : node.inputs()) {
        if (input != nullptr && input->constant() && seen.insert(input).second)
          bytes += input->constant()->byte_size();
      }
    }
  });
  return bytes;
}

/// An output whose shape depends on data counts for nothing.
size_t foreseen_bytes(const Node& node) {
  size_t bytes = 0;
  for (const Value* output : node.outputs()) {
    if (const auto shape = output->facts.static_shape())
      bytes += product(*shape) * size_of(output->dtype());
  }
  return bytes;
}

}  // namespace

std::vector<Tensor> evaluate(const Node& node, const Environment& host,
                             std::shared_ptr<const OpRegistry> ops) {
  Graph graph(std::move(ops));
  Values inputs;
  for (const Value* input : node.inputs())
    inputs.push_back(input != nullptr ? graph.add_constant(*input->constant()) : nullptr);
  for (Value* output : Builder(graph).copy(node, inputs).outputs()) graph.add_output(output);
  partition(graph, host, OptimizationLevel::kNone, {});
  Run run(host, {});
  std::vector<Tensor> results;
  for (const Datum& result : Program(graph, host).run({}, run))
    results.push_back(result.tensor().clone());  // The arena's blocks are rounded up.
  return results;
}

Evaluator make_evaluator(Graph& graph, const SessionConfig& config) {
  const size_t most = kFoldedMultiple * constant_bytes(graph) + kFoldedExtraBytes;
  // A small result may take large instructions, so those are limited too.
  auto memory = config.memory ? config.memory
                              : std::make_shared<Arena>(host_device(),
                                                        Arena::Limit{most, "the limit on folding"});
  const Providers cpu = {config.providers.back()};
  return [host = std::make_shared<Environment>(cpu, config.threads, Logger(), std::move(memory)),
          ops = with_private_ops(graph.ops(), cpu), made = std::make_shared<size_t>(0),
          most](const Node& node) {
    const size_t foreseen = foreseen_bytes(node);
    require((foreseen > 0 && foreseen <= kUncountedBytes) || *made + foreseen <= most,
            "folding constants would make more than {} bytes", most);
    std::vector<Tensor> results = evaluate(node, *host, ops);
    for (const Tensor& result : results) *made += result.byte_size();
    return results;
  };
}

}  // namespace onward
