#include "onnx/substitution.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "onnx/messages.h"

namespace onward::onnx {
namespace {

using Form = Expression::Form;

/// Collects the variables that stand for values, and those for attributes, which start with '='.
void collect_variables(const Expression& e, std::set<std::string>& names) {
  if (e.form == Form::kVariable) names.insert(e.name);
  for (const Expression& input : e.inputs) collect_variables(input, names);
  for (const auto& setting : e.settings) {
    if (!setting.variable.empty()) names.insert("=" + setting.variable);
  }
}

bool is_commutative(const NodeMessage& node) {
  static const std::set<std::string_view> ops = {"Add", "And", "Equal", "Max",
                                                 "Min", "Mul", "Or",    "Xor"};
  return node.domain.empty() && node.inputs.size() == 2 && ops.contains(node.op);
}

/// Exporters write a constant with anything from five digits up.
bool is_about(double a, double b) {
  return a == b || (std::isfinite(b) && std::abs(a - b) <= 1e-5 * std::abs(b));
}

bool agree(const Attribute::Content& given, const Attribute::Content& wanted) {
  if (const auto* real = std::get_if<float>(&given)) {
    if (const auto* integer = std::get_if<int64_t>(&wanted))
      return *real == static_cast<float>(*integer);
    if (const auto* other = std::get_if<float>(&wanted)) return is_about(*real, *other);
  }
  return Attribute("", given) == Attribute("", wanted);
}

struct Match {
  std::map<std::string, std::string> values;
  /// Empty content stands for an attribute that the node leaves out.
  std::map<std::string, Attribute::Content> attributes;
  std::vector<const NodeMessage*> nodes;
};

/// Definitions says what names mean in one graph or function.
struct Definitions {
  const Definitions* outer;
  std::unordered_map<std::string_view, const NodeMessage*> producers = {};
  /// Holds each name that it defines, with its number if it is a constant scalar.
  std::unordered_map<std::string_view, std::optional<double>> numbers = {};

  std::optional<double> number(const std::string& name) const {
    const auto it = numbers.find(name);
    return it != numbers.end() ? it->second : outer != nullptr ? outer->number(name) : std::nullopt;
  }
};

std::optional<double> number_in(const Attribute::Content& content) {
  if (const auto* real = std::get_if<float>(&content)) return *real;
  if (const auto* integer = std::get_if<int64_t>(&content)) return static_cast<double>(*integer);
  const auto* tensor = std::get_if<Tensor>(&content);
  const bool is_number = tensor != nullptr && tensor->rank() == 0 &&
                         (is_float(tensor->dtype()) || is_integer(tensor->dtype()));
  return is_number ? std::optional(tensor->to_double()) : std::nullopt;
}

/// Tries every order of commutative operands. `then` is what is left to match.
class Matcher {
 public:
  using Then = FunctionRef<bool(Match)>;

  explicit Matcher(const Definitions& scope) : scope_(scope) {}

  bool node(const Expression& e, const NodeMessage& node, Match match, Then then) const {
    if (node.full_op() != e.name || node.inputs.size() != e.inputs.size() ||
        !attributes(e, node, match))
      return false;
    match.nodes.push_back(&node);
    return inputs(e.inputs, node.inputs, match, then) ||
           (is_commutative(node) &&
            inputs(e.inputs, Strings{node.inputs[1], node.inputs[0]}, match, then));
  }

 private:
  bool inputs(std::span<const Expression> patterns, std::span<const std::string> names, Match match,
              Then then) const {
    if (patterns.empty()) return then(std::move(match));
    const auto rest = [&](Match so_far) {
      return inputs(patterns.subspan(1), names.subspan(1), std::move(so_far), then);
    };
    const Expression& e = patterns[0];
    if (e.form == Form::kVariable)
      return match.values.emplace(e.name, names[0]).first->second == names[0] && rest(match);
    if (e.form == Form::kNumber)
      return is_about(scope_.number(names[0]).value_or(NAN), e.number) && rest(match);
    const auto producer = scope_.producers.find(names[0]);
    return producer != scope_.producers.end() && node(e, *producer->second, std::move(match), rest);
  }

  /// An attribute that the pattern does not name might change what the node means.
  static bool attributes(const Expression& e, const NodeMessage& node, Match& match) {
    size_t named = 0;
    for (const auto& [wanted, variable] : e.settings) {
      Attribute::Content given;
      for (const AttributeMessage& message : node.attributes) {
        if (message.attribute.name != wanted.name || message.graph || !message.reference.empty())
          continue;
        given = message.attribute.content;
        ++named;
      }
      if (!agree(given, variable.empty() ? wanted.content
                                         : match.attributes.emplace(variable, given).first->second))
        return false;
    }
    return named == node.attributes.size();
  }

  const Definitions& scope_;
};

class Rewriter {
 public:
  Rewriter(const Expression& pattern, const Expression& replacement, int64_t& serial)
      : pattern_(pattern), replacement_(replacement), serial_(serial) {}

  int64_t matches() const { return matches_; }

  void rewrite(GraphMessage& graph, const Definitions* outer) {
    Definitions scope{outer};
    // An initializer that is also an input may be fed another value.
    for (const Port& input : graph.inputs) scope.numbers.emplace(input.name, std::nullopt);
    for (const auto& [name, tensor] : graph.initializers)
      scope.numbers.emplace(name, number_in(tensor));
    Strings outputs;
    for (const Port& output : graph.outputs) outputs.push_back(output.name);
    rewrite(graph.nodes, outputs, scope);
  }

  void rewrite(std::vector<NodeMessage>& nodes, const Strings& outputs, Definitions scope) {
    for (const NodeMessage& node : nodes) {
      if (node.outputs.empty() || node.outputs[0].empty()) continue;
      const bool is_constant = node.full_op() == "Constant" && node.attributes.size() == 1;
      scope.producers.emplace(node.outputs[0], &node);
      scope.numbers.emplace(node.outputs[0], is_constant
                                                 ? number_in(node.attributes[0].attribute.content)
                                                 : std::nullopt);
    }
    std::vector<NodeMessage> result;
    std::set<std::string> absorbed;
    for (const NodeMessage& node : nodes) {
      const auto replace = [&](const Match& match) {
        for (const NodeMessage* inner : std::span(match.nodes).subspan(1))
          absorbed.insert(inner->outputs[0]);
        emit_root(node, match, result);
        return true;
      };
      if (!node.outputs.empty() && Matcher(scope).node(pattern_, node, {}, replace)) {
        ++matches_;
        continue;
      }
      for (AttributeMessage& attribute : result.emplace_back(node).attributes) {
        if (!attribute.graph) continue;
        auto copy = std::make_shared<GraphMessage>(*attribute.graph);
        rewrite(*copy, &scope);
        attribute.graph = std::move(copy);
      }
    }
    drop_unread(result, absorbed, outputs);
    nodes = std::move(result);
  }

 private:
  /// Only nodes that a match took in are dropped, since any other might be there for its effect.
  static void drop_unread(std::vector<NodeMessage>& nodes, const std::set<std::string>& absorbed,
                          const Strings& outputs) {
    for (bool changed = !absorbed.empty(); changed;) {
      std::vector<const std::string*> names;
      for (const NodeMessage& node : nodes) node.collect_reads(names);
      std::set<std::string> read(outputs.begin(), outputs.end());
      for (const std::string* name : names) read.insert(*name);
      read.erase("");
      changed = std::erase_if(nodes, [&](const NodeMessage& node) {
                  return !node.outputs.empty() && absorbed.contains(node.outputs[0]) &&
                         std::ranges::none_of(node.outputs, [&](const std::string& name) {
                           return read.contains(name);
                         });
                }) > 0;
    }
  }

  void emit_root(const NodeMessage& root, const Match& match, std::vector<NodeMessage>& nodes) {
    const size_t first = nodes.size();
    emit(replacement_.form == Form::kCall ? replacement_
                                          : Expression{Form::kCall, "Identity", 0, {replacement_}},
         match, nodes);
    nodes.back().outputs = root.outputs;
    for (NodeMessage& node : std::span(nodes).subspan(first)) node.name = root.label();
  }

  std::string add(NodeMessage node, std::vector<NodeMessage>& nodes) {
    node.outputs = {text("<rewritten {}>", ++serial_)};
    return nodes.emplace_back(std::move(node)).outputs[0];
  }

  /// Returns the name of the call's result.
  std::string emit(const Expression& call, const Match& match, std::vector<NodeMessage>& nodes) {
    const size_t dot = call.name.rfind('.');
    NodeMessage node = {.op = call.name.substr(dot + 1),
                        .domain = dot != std::string::npos ? call.name.substr(0, dot) : ""};
    std::string example;
    for (const Expression& input : call.inputs) {
      if (input.form != Form::kNumber)
        example =
            input.form == Form::kCall ? emit(input, match, nodes) : match.values.at(input.name);
      node.inputs.push_back(example);
    }
    // A number takes the element type of the last input that is not one.
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (call.inputs[i].form != Form::kNumber) continue;
      const Attribute value("value", Tensor::scalar(call.inputs[i].number));
      node.inputs[i] =
          add({.op = "CastLike",
               .inputs = {add({.op = "Constant", .attributes = {{value}}}, nodes), example}},
              nodes);
    }
    for (auto [attribute, variable] : call.settings) {
      if (!variable.empty()) attribute.content = match.attributes.at(variable);
      if (attribute.has_value()) node.attributes.push_back({attribute});
    }
    return add(std::move(node), nodes);
  }

  const Expression& pattern_;
  const Expression& replacement_;
  int64_t& serial_;
  int64_t matches_ = 0;
};

void require_typed_numbers(const Expression& e) {
  const auto is_number = [](const Expression& input) { return input.form == Form::kNumber; };
  require(e.inputs.empty() || !std::ranges::all_of(e.inputs, is_number),
          "the numbers in {}(...) need another input to take their type from", e.name);
  for (const Expression& input : e.inputs) require_typed_numbers(input);
}

}  // namespace

Substitution::Substitution(std::string_view pattern, std::string_view replacement)
    : pattern_text_(pattern),
      pattern_(parse_expression(pattern)),
      replacement_(parse_expression(replacement)) {
  require(pattern_.form == Form::kCall,
          "expected the pattern to be a call, such as 'Relu(x)', got '{}'", pattern);
  require(replacement_.form != Form::kNumber,
          "expected the replacement to be a call or a variable, got '{}'", replacement);
  require_typed_numbers(replacement_);
  std::set<std::string> bound;
  std::set<std::string> used;
  collect_variables(pattern_, bound);
  collect_variables(replacement_, used);
  for (const std::string& name : used) {
    const bool is_attribute = name[0] == '=';
    require(bound.contains(name), "the replacement uses '{}' as {}, but the pattern '{}' does not",
            name.substr(is_attribute ? 1 : 0), is_attribute ? "an attribute" : "an input", pattern);
  }
}

int64_t Substitution::apply(ModelMessage& model, int64_t& serial) const {
  Rewriter rewriter(pattern_, replacement_, serial);
  rewriter.rewrite(model.graph, nullptr);
  for (auto& [key, function] : model.functions)
    rewriter.rewrite(function.nodes, function.outputs, {nullptr});
  return rewriter.matches();
}

}  // namespace onward::onnx
