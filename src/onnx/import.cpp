#include "onnx/import.h"

#include <unordered_map>

#include "graph/inference.h"
#include "onnx/expansion.h"
#include "onnx/survey.h"
#include "onnx/upgrade.h"

namespace onward::onnx {
namespace {

/// A Scope holds the names that one graph or function body can see.
struct Scope {
  Graph& graph;
  const Opsets& opsets;
  int depth = 0;
  /// Within a function, these are the attributes of the call.
  const std::vector<AttributeMessage>* arguments = nullptr;
  /// Within a subgraph, these are the enclosing scope and the names taken from it, in order.
  Scope* outer = nullptr;
  Strings captured = {};
  std::unordered_map<std::string, Value*> captures = {};
  /// A function's absent input is null.
  std::unordered_map<std::string, Value*> values = {};
  /// This is null within a function.
  const GraphMessage* message = nullptr;

  Value* find(const std::string& name) {
    if (name.empty()) return nullptr;
    if (const auto it = values.find(name); it != values.end()) return it->second;
    return find_outside(name);
  }

  Value* find_outside(const std::string& name) {
    if (const auto it = captures.find(name); it != captures.end()) return it->second;
    require(outer != nullptr, "nothing produces '{}'", name);
    const Value* source = outer->find(name);
    if (source == nullptr) return nullptr;
    captured.push_back(name);
    return captures[name] = graph.add_input(name, source->facts);
  }

  void define(const std::string& name, Value* value) {
    if (name.empty()) return;
    if (value != nullptr && value->name.empty()) value->name = name;
    require(values.emplace(name, value).second, "'{}' is defined twice", name);
  }
};

/// ONNX asks for nodes in a runnable order, but not all tools oblige. Keeps the order where it can.
std::vector<const NodeMessage*> sorted(const std::vector<NodeMessage>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) {
      if (!output.empty()) producers.emplace(output, i);
    }
  }
  std::vector<const NodeMessage*> order;
  std::vector<bool> reached(nodes.size());
  std::vector<std::pair<size_t, std::vector<const std::string*>>> path;
  const auto reach = [&](size_t i) {
    if (reached[i]) return;
    reached[i] = true;
    nodes[i].collect_reads(path.emplace_back(i, 0).second);
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (reach(root); !path.empty();) {
      auto& [i, reads] = path.back();
      if (reads.empty()) {
        order.push_back(&nodes[i]);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(*reads.back());
      reads.pop_back();
      if (producer != producers.end()) reach(producer->second);
    }
  }
  return order;
}

const AttributeMessage* find_message(const std::vector<AttributeMessage>& list,
                                     const std::string& name) {
  for (const AttributeMessage& message : list) {
    if (message.attribute.name == name) return &message;
  }
  return nullptr;
}

/// Returns the node's attributes, with references to a function's own replaced by their values.
std::vector<AttributeMessage> resolved_attributes(const NodeMessage& node, const Scope& scope) {
  std::vector<AttributeMessage> result;
  for (const AttributeMessage& message : node.attributes) {
    if (message.reference.empty()) {
      result.push_back(message);
    } else if (const auto* given =
                   scope.arguments ? find_message(*scope.arguments, message.reference) : nullptr) {
      result.emplace_back(*given).attribute.name = message.attribute.name;
    }
  }
  return result;
}

Ints declared_types(const NodeMessage& node, const GraphMessage& graph) {
  Ints types(node.outputs.size());
  for (size_t i = 0; i < types.size(); ++i) {
    for (const auto& [name, type] : graph.declared_types) {
      if (name == node.outputs[i]) types[i] = type;
    }
    const auto port = std::ranges::find(graph.outputs, node.outputs[i], &Port::name);
    if (port != graph.outputs.end() && types[i] == 0)
      types[i] = static_cast<int64_t>(port->type.dtype);
  }
  return types;
}

class Importer {
 public:
  Importer(const ModelMessage& model, const OpRegistry& ops, bool keeps_macros)
      : model_(model), ops_(ops), keeps_macros_(keeps_macros) {}

  /// The graph's inputs are in `scope` already.
  void import_graph(const GraphMessage& message, Scope& scope) {
    scope.message = &message;
    for (const auto& [name, tensor] : message.initializers) {
      if (!scope.values.contains(name)) scope.define(name, scope.graph.add_constant(tensor, name));
    }
    import_nodes(message.nodes, scope);
    for (const Port& output : message.outputs) {
      Value* value = scope.find(output.name);
      require(value != nullptr, "the output '{}' has no value", output.name);
      scope.graph.add_output(value);
    }
  }

 private:
  void import_nodes(const std::vector<NodeMessage>& nodes, Scope& scope) {
    // A subgraph that is passed to a function lies deeper than it was written.
    require(scope.depth <= kMaxNesting, "functions and subgraphs nest more than {} deep",
            kMaxNesting);
    for (const NodeMessage* node : sorted(nodes)) {
      try {
        import_node(*node, scope);
      } catch (Error& error) {
        // The innermost node is the one to name, and inference may have named it already.
        if (!std::exchange(node_named_, true) &&
            !std::string_view(error.what()).starts_with(node->full_op() + " node")) {
          error.add_context(text("{} node '{}'", node->full_op(), node->label()));
        }
        throw;
      }
    }
  }

  void import_node(const NodeMessage& node, Scope& scope) {
    Values inputs;
    for (const std::string& name : node.inputs) inputs.push_back(scope.find(name));
    size_t output_count = node.outputs.size();
    while (output_count > 1 && node.outputs[output_count - 1].empty() && node.op != "Split") {
      --output_count;
    }
    const Values results = is_built_in(node, ops_) ? build(node, inputs, output_count, scope)
                                                   : inline_function(node, inputs, scope);
    require(results.size() >= output_count, "expected at most {} outputs, got {}", results.size(),
            output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (results[i] == nullptr && !node.outputs[i].empty() && is_built_in(node, ops_)) {
        fail(ErrorCode::kNotImplemented, "its output {} is not supported", i);
      }
      scope.define(node.outputs[i], results[i]);
    }
  }

  Values build(const NodeMessage& node, const Values& inputs, size_t output_count, Scope& scope) {
    Builder b(scope.graph);
    b.name_nodes(node.label());
    Draft draft{b, node.full_op(), opset_of(node, scope), inputs, {}, output_count};
    std::vector<AttributeMessage> bodies;
    for (AttributeMessage& message : resolved_attributes(node, scope)) {
      if (message.graph) {
        bodies.push_back(std::move(message));
      } else {
        set_attribute(draft.attributes, std::move(message.attribute));
      }
    }
    upgrade(draft);
    if (draft.results) return *draft.results;
    if (find_attribute(ops_.get(draft.op).attributes, kDeclaredTypes) != nullptr &&
        find_attribute(draft.attributes, kDeclaredTypes) == nullptr && scope.message != nullptr)
      draft.attributes.emplace_back(kDeclaredTypes, declared_types(node, *scope.message));
    for (Attribute& attribute : draft.attributes) {
      if (auto* tensor = std::get_if<Tensor>(&attribute.content)) *tensor = tensor->owned();
    }
    if (const OpDef& op = ops_.get(draft.op); keeps_macros_ && op.is(kMacro) && bodies.empty()) {
      Node& macro =
          scope.graph.insert(nullptr, op, draft.inputs, draft.attributes, draft.output_count);
      macro.name = node.label();
      infer(scope.graph, macro);
      const auto has_type = [](const Value* y) { return y->dtype() != DType::kUndefined; };
      if (std::ranges::all_of(macro.outputs(), has_type)) return macro.outputs();
      scope.graph.discard(macro);
    }
    const size_t own_inputs = draft.inputs.size();
    std::vector<Subgraph> subgraphs = import_subgraphs(bodies, draft, scope);
    const auto captures = static_cast<int>(draft.inputs.size() - own_inputs);
    return b.node(draft.op, draft.inputs, std::move(draft.attributes), draft.output_count,
                  std::move(subgraphs), captures);
  }

  int64_t opset_of(const NodeMessage& node, const Scope& scope) const {
    for (const Opsets* opsets : {&scope.opsets, &model_.metadata.opsets}) {
      if (const auto it = opsets->find(node.domain); it != opsets->end()) return it->second;
    }
    require(!node.domain.empty() || model_.metadata.ir_version < 3,
            "the model imports no opset for the default domain");
    return 1;
  }

  /// Also appends what the subgraphs capture to the draft's inputs.
  std::vector<Subgraph> import_subgraphs(const std::vector<AttributeMessage>& bodies, Draft& draft,
                                         Scope& outer) {
    if (bodies.empty()) return {};
    const std::vector<Facts> passed = subgraph_inputs(draft);
    std::vector<Subgraph> subgraphs;
    Strings captured;
    for (const AttributeMessage& body : bodies) {
      const GraphMessage& message = *body.graph;
      auto graph = std::make_unique<Graph>(outer.graph.ops(), true);
      Scope scope{*graph, outer.opsets, outer.depth + 1, outer.arguments, &outer};
      require(message.inputs.size() >= passed.size(), "expected '{}' to have {} inputs, got {}",
              body.attribute.name, passed.size(), message.inputs.size());
      for (size_t i = 0; i < passed.size(); ++i) {
        scope.define(message.inputs[i].name, graph->add_input({}, passed[i]));
      }
      // All of a node's subgraphs take the same captures, in the same order.
      for (const std::string& name : captured) scope.find_outside(name);
      scope.captured.clear();
      import_graph(message, scope);
      for (const std::string& name : scope.captured) {
        for (const Subgraph& earlier : subgraphs) {
          earlier.graph->add_input(name, outer.find(name)->facts);
        }
        captured.push_back(name);
      }
      subgraphs.push_back({body.attribute.name, std::move(graph)});
    }
    for (const std::string& name : captured) draft.inputs.push_back(outer.find(name));
    return subgraphs;
  }

  std::vector<Facts> subgraph_inputs(const Draft& draft) const {
    const OpDef& op = ops_.get(draft.op);
    require(op.subgraph_inputs != nullptr, "it takes no subgraph");
    std::vector<const Facts*> inputs;
    for (const Value* input : draft.inputs) inputs.push_back(input ? &input->facts : nullptr);
    const Node probe(op, draft.attributes);
    return op.subgraph_inputs(Inference(probe, inputs, {}));
  }

  Values inline_function(const NodeMessage& call, const Values& inputs, Scope& caller) {
    const FunctionMessage& function = model_.functions.at(call.function_key());
    require(inputs.size() <= function.inputs.size(), "expected at most {} inputs, got {}",
            function.inputs.size(), inputs.size());
    std::vector<AttributeMessage> arguments = resolved_attributes(call, caller);
    arguments.insert(arguments.end(), function.defaults.begin(), function.defaults.end());
    Scope scope{caller.graph, function.opsets, caller.depth + 1, &arguments};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      scope.define(function.inputs[i], i < inputs.size() ? inputs[i] : nullptr);
    }
    import_nodes(function.nodes, scope);
    Values results;
    for (const std::string& name : function.outputs) results.push_back(scope.find(name));
    return results;
  }

  const ModelMessage& model_;
  const OpRegistry& ops_;
  bool keeps_macros_;
  bool node_named_ = false;
};

}  // namespace

std::vector<Port> model_inputs(const ModelMessage& message) {
  std::unordered_map<std::string_view, const Tensor*> initializers;
  for (const auto& [name, tensor] : message.graph.initializers) initializers[name] = &tensor;
  std::vector<Port> ports;
  for (Port port : message.graph.inputs) {
    if (const auto it = initializers.find(port.name); it != initializers.end()) {
      if (message.metadata.ir_version < 4) continue;
      port.default_value = *it->second;
      port.type = {it->second->dtype()};
      if (!port.shape || !port.accepts(it->second->shape())) {
        port.shape.emplace(it->second->shape().begin(), it->second->shape().end());
      }
    }
    require(port.type.dtype != DType::kUndefined, "the input '{}' has no type", port.name);
    ports.push_back(std::move(port));
  }
  return ports;
}

Model import_model(const ModelMessage& message, std::shared_ptr<const OpRegistry> ops,
                   bool keeps_macros) {
  check_expansion(message, *ops);
  Importer importer(message, *ops, keeps_macros);
  Model model{std::make_unique<Graph>(std::move(ops)), model_inputs(message), message.graph.outputs,
              message.metadata};
  Scope scope{*model.graph, message.metadata.opsets};
  for (const Port& port : model.inputs) {
    scope.define(port.name, model.graph->add_input(port.name, port.facts()));
  }
  importer.import_graph(message.graph, scope);
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const bool declared_optional = model.outputs[i].type.optional;
    model.outputs[i].type = model.graph->outputs()[i]->facts.type;
    model.outputs[i].type.optional |= declared_optional;
  }
  return model;
}

}  // namespace onward::onnx
