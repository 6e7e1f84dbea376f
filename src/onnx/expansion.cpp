#include "onnx/expansion.h"

#include "base/error.h"
#include "onnx/survey.h"

namespace onward::onnx {
namespace {

// Inlining may add this many nodes to the file's own. The largest real graphs have a tenth of this
// in all.
constexpr double kMaxAddedNodes = 500'000;
constexpr double kMaxAddedBytes = 512 << 20;

/// An Extent is the size of some nodes or attributes, once they are inlined. The counts are real
/// numbers so that they cannot wrap.
struct Extent {
  double nodes = 0;
  double bytes = 0;
  int depth = 0;
  /// Counts how often each attribute of the enclosing function is copied.
  std::map<std::string_view, double> copies = {};

  void add(const Extent& part, double times = 1) {
    // Without a ceiling, infinity could meet zero.
    const auto sum = [&](double& total, double more) {
      total = std::min(total + more * times, 1e30);
    };
    sum(nodes, part.nodes);
    sum(bytes, part.bytes);
    for (const auto& [name, count] : part.copies) sum(copies[name], count);
    depth = std::max(depth, part.depth);
  }
};

size_t bytes_of(const std::string& string) { return sizeof(std::string) + string.size(); }
size_t bytes_of(const Strings& strings) {
  size_t bytes = 0;
  for (const std::string& string : strings) bytes += bytes_of(string);
  return bytes;
}
size_t bytes_of(const Ints& numbers) { return numbers.size() * sizeof(int64_t); }
size_t bytes_of(const Floats& numbers) { return numbers.size() * sizeof(float); }
size_t bytes_of(const Tensor& tensor) { return tensor.byte_size(); }
size_t bytes_of(const auto& scalar) { return sizeof scalar; }

class Measure {
 public:
  Measure(const ModelMessage& model, const OpRegistry& ops) : model_(model), ops_(ops) {}

  void check() {
    const Extent all = of(model_.graph, 0);
    require(all.nodes - written_.nodes <= kMaxAddedNodes,
            "its functions expand to more than {} nodes; export it without functions",
            kMaxAddedNodes);
    require(all.bytes - written_.bytes <= kMaxAddedBytes,
            "its functions expand to more than {} bytes; export it without functions",
            kMaxAddedBytes);
  }

 private:
  static void check_depth(int depth) {
    require(depth <= kMaxNesting,
            "functions and subgraphs nest more than {} deep; does a function call itself?",
            kMaxNesting);
  }

  Extent written(size_t nodes, size_t bytes) {
    Extent extent = {static_cast<double>(nodes), static_cast<double>(bytes)};
    written_.add(extent);
    return extent;
  }

  Extent of(const GraphMessage& graph, int depth) {
    Extent extent = of(graph.nodes, depth);
    for (const auto& [name, tensor] : graph.initializers)
      extent.add(written(1, bytes_of(name) + bytes_of(tensor)));
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const Port& port : *ports) extent.add(written(0, sizeof(Value) + bytes_of(port.name)));
    }
    return extent;
  }

  Extent of(const std::vector<NodeMessage>& nodes, int depth) {
    check_depth(depth);
    Extent extent;
    for (const NodeMessage& node : nodes) {
      extent.add(written(1, bytes_of(node.name) + bytes_of(node.inputs) + bytes_of(node.outputs)));
      if (is_built_in(node, ops_)) {
        for (const AttributeMessage& attribute : node.attributes) extent.add(of(attribute, depth));
      } else {
        extent.add(of_call(node, depth));
      }
    }
    check_depth(depth + extent.depth);
    return extent;
  }

  Extent of(const AttributeMessage& message, int depth) {
    Extent extent = written(0, bytes_of(message.attribute.name) +
                                   std::visit([](const auto& content) { return bytes_of(content); },
                                              message.attribute.content));
    if (!message.reference.empty()) extent.copies[message.reference] = 1;
    if (message.graph) {
      extent.add(of(*message.graph, depth + 1));
      ++extent.depth;
    }
    return extent;
  }

  /// Measures an attribute that is passed to a function, counting it as often as the function
  /// copies it.
  Extent of_argument(const AttributeMessage& message, const Extent& body, int depth) {
    const Extent one = of(message, depth);
    if (message.graph && !one.copies.empty()) {
      fail(ErrorCode::kNotImplemented,
           "the subgraph '{}' is passed to a function, and refers to a function's attributes; "
           "export "
           "it without functions",
           message.attribute.name);
    }
    const auto copies = body.copies.find(message.attribute.name);
    Extent all;
    all.add(one, 1 + (copies != body.copies.end() ? copies->second : 0));
    return all;
  }

  Extent of_call(const NodeMessage& call, int depth) {
    const FunctionMessage& function = model_.functions.at(call.function_key());
    auto known = functions_.find(&function);
    if (known == functions_.end()) {
      Extent body = of(function.nodes, depth + 1);
      body.add(written(0, bytes_of(function.inputs) + bytes_of(function.outputs)));
      for (const AttributeMessage& each : function.defaults)
        body.add(of_argument(each, body, depth + 1));
      known = functions_.emplace(&function, std::move(body)).first;
    }
    const Extent& body = known->second;
    Extent extent = {body.nodes, body.bytes, body.depth + 1};
    for (const AttributeMessage& each : call.attributes) extent.add(of_argument(each, body, depth));
    return extent;
  }

  const ModelMessage& model_;
  const OpRegistry& ops_;
  std::map<const FunctionMessage*, Extent> functions_;
  /// Counts each thing once, as the file has it.
  Extent written_;
};

}  // namespace

void check_expansion(const ModelMessage& model, const OpRegistry& ops) {
  if (!model.functions.empty()) Measure(model, ops).check();
}

}  // namespace onward::onnx
