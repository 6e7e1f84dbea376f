#include "graph_mutations.h"

#include <protozero/exception.hpp>

#include "frontend/options.h"
#include "onnx/messages.h"

namespace onward::fuzz {
namespace {

using namespace onnx;

ModelMessage parse(std::string_view bytes) {
  TensorReader tensors(Tensor::borrow(DType::kUInt8, {std::ssize(bytes)}, bytes.data()).buffer(),
                       {});
  try {
    return parse_messages(bytes, tensors);
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidProtobuf, "it is no model");
  }
}

std::string feed_name(const std::string& input) { return std::string(kFeedPrefix) + input; }

/// Returns all the strings that choose between an operator's modes, or come near one.
const Strings& words() {
  static const Strings all = {"",
                              "NOTSET",
                              "SAME_UPPER",
                              "SAME_LOWER",
                              "VALID",
                              "constant",
                              "reflect",
                              "edge",
                              "wrap",
                              "nearest",
                              "linear",
                              "cubic",
                              "half_pixel",
                              "half_pixel_symmetric",
                              "pytorch_half_pixel",
                              "align_corners",
                              "asymmetric",
                              "tf_crop_and_resize",
                              "floor",
                              "ceil",
                              "round_prefer_ceil",
                              "not_larger",
                              "not_smaller",
                              "zeros",
                              "border",
                              "reflection",
                              "none",
                              "add",
                              "mul",
                              "max",
                              "min",
                              "avg",
                              "sum",
                              "mean",
                              "forward",
                              "reverse",
                              "bidirectional",
                              "CRD",
                              "LEFT",
                              "RIGHT",
                              "tanh",
                              "Relu",
                              "circular",
                              "LEAF",
                              "BRANCH_LEQ",
                              "SOFTMAX",
                              "PROBIT",
                              "RBF",
                              "...ii,i...->",
                              "ij,jk,kl->li",
                              "(a*)*b",
                              "[^"};
  return all;
}

class Mutator {
 public:
  Mutator(ModelMessage& model, Hostile& random) : model_(model), random_(random) {
    edit_nodes(model, [&](std::vector<NodeMessage>& nodes, std::span<NamedTensor> initializers) {
      for (NamedTensor& each : initializers) {
        tensors_.push_back(&each.tensor);
        if (!each.name.starts_with(kFeedPrefix)) names_.push_back(each.name);
      }
      for (NodeMessage& node : nodes) {
        nodes_.push_back(&node);
        names_.insert(names_.end(), node.outputs.begin(), node.outputs.end());
        for (AttributeMessage& each : node.attributes) {
          if (auto* tensor = std::get_if<Tensor>(&each.attribute.content))
            tensors_.push_back(tensor);
        }
      }
    });
    for (const Port& port : model.graph.inputs) names_.push_back(port.name);
    require(!nodes_.empty(), "it has no nodes");
  }

  void mutate() {
    NodeMessage& node = *random_.pick(nodes_);
    if (random_.one_in(6)) return flood(node);
    if (random_.one_in(5)) return random_.one_in(2) ? nest() : hide_shapes();
    const size_t choice = random_.below(tensors_.empty() ? 48 : 100);
    if (choice < 20 && !node.attributes.empty())
      return change(random_.pick(node.attributes).attribute);
    if (choice < 32) return add_attribute(node);
    if (choice < 34) return random_.edit(node.attributes, [](auto same) { return same; });
    if (choice < 40)
      return random_.edit(node.inputs, [&](const auto&) { return random_.pick(names_); });
    if (choice < 43) return change_outputs(node);
    if (choice < 46) return change_operator(node);
    if (choice < 48) return change_opset();
    if (choice < 78) return change(*random_.pick(tensors_));
    if (choice < 90) return resize_all();
    if (choice < 94) return retype_all();
    if (choice < 97) return swap_feed_and_constant();
    change_declaration();
  }

 private:
  void change(Tensor& tensor) { tensor = random_.tensor(tensor); }

  void change(Attribute& attribute) {
    const auto integer = [&](int64_t x) { return random_.integer(x); };
    const auto real = [&](float x) {
      return Tensor::scalar(random_.real(x)).cast(DType::kFloat32).data<float>()[0];
    };
    const auto word = [&](const std::string& x) {
      return random_.one_in(4) ? x + x : random_.pick(words());
    };
    Attribute::Content& content = attribute.content;
    if (auto* x = std::get_if<int64_t>(&content)) *x = integer(*x);
    if (auto* x = std::get_if<float>(&content)) *x = real(*x);
    if (auto* x = std::get_if<std::string>(&content)) *x = word(*x);
    if (auto* x = std::get_if<Ints>(&content)) random_.edit(*x, integer);
    if (auto* x = std::get_if<Floats>(&content)) random_.edit(*x, real);
    if (auto* x = std::get_if<Strings>(&content)) random_.edit(*x, word);
    if (auto* x = std::get_if<Tensor>(&content)) change(*x);
  }

  void add_attribute(NodeMessage& node) {
    const OpDef* op = frontend::builtin_ops()->find(node.full_op());
    if (op == nullptr || op->attributes.empty()) return;
    Attribute attribute = random_.pick(op->attributes);
    if (!attribute.has_value()) {
      const std::array<Attribute::Content, 6> blanks = {int64_t{1}, Ints(2, 1), Ints(4, 1),
                                                        Ints(1, 1), 1.0F,       Floats(2, 1)};
      attribute.content = random_.pick(blanks);
    }
    change(attribute);
    std::erase_if(node.attributes,
                  [&](const auto& old) { return old.attribute.name == attribute.name; });
    node.attributes.push_back({attribute});
  }

  /// Gives one value to many integers. A vast pad may be refused alone, but pass with a vast
  /// stride.
  void flood(NodeMessage& node) {
    const OpDef* op = frontend::builtin_ops()->find(node.full_op());
    const int64_t value = random_.one_in(3) ? INT32_MAX : random_.integer();
    const auto axes =
        tensors_.empty() ? 2 : std::max<int64_t>(random_.pick(tensors_)->rank() - 2, 1);
    for (const auto& [name, count] :
         {std::pair{"pads", 2 * axes}, {"strides", axes}, {"dilations", axes}}) {
      if (op != nullptr && find_attribute(op->attributes, name) != nullptr && random_.one_in(2))
        node.attributes.push_back({{name, Ints(count, value)}});
    }
    for (AttributeMessage& each : node.attributes) {
      if (random_.one_in(2)) continue;
      if (auto* x = std::get_if<int64_t>(&each.attribute.content)) *x = value;
      if (auto* x = std::get_if<Ints>(&each.attribute.content)) std::ranges::fill(*x, value);
    }
    for (Tensor* tensor : tensors_) {
      if (is_integer(tensor->dtype()) && random_.one_in(2))
        *tensor = refilled(Tensor::scalar(value).cast(tensor->dtype()), tensor->shape());
    }
  }

  void change_outputs(NodeMessage& node) {
    const Strings before = node.outputs;
    random_.edit(node.outputs, [&](const auto&) {
      return random_.one_in(3) ? "" : text("out{}", random_.below(1000));
    });
    std::erase_if(model_.graph.outputs,
                  [&](const Port& port) { return std::ranges::count(before, port.name) > 0; });
    for (const std::string& name : node.outputs) {
      if (!name.empty()) model_.graph.outputs.push_back({name});
    }
  }

  void change_operator(NodeMessage& node) {
    static const auto all = frontend::builtin_ops()->list();
    const OpDef& op = *random_.pick(all);
    node.op = op.short_name();
    node.domain = op.domain();
    std::erase_if(node.attributes, [&](const auto& each) {
      return !find_attribute(op.attributes, each.attribute.name);
    });
    int64_t& version = model_.metadata.opsets[node.domain];
    version = std::max<int64_t>(version, op.since);
  }

  void change_opset() { model_.metadata.opsets[""] = static_cast<int64_t>(random_.below(31)); }

  // These two change all tensors alike, which gets past the checks that they agree.

  void resize_all() {
    const Shape example = random_.pick(tensors_)->shape();
    const int64_t from = example.empty() ? 1 : random_.pick(example);
    const int64_t to = random_.one_in(8) ? random_.integer() : random_.length(from);
    const int64_t emptied =
        example.empty() || random_.one_in(2) || to < 100 ? from : random_.pick(example);
    for (Tensor* tensor : tensors_) {
      Shape shape = tensor->shape();
      for (int64_t& dim : shape) dim = dim == from ? to : dim == emptied ? 0 : dim;
      *tensor = refilled(*tensor, shape);
    }
  }

  void retype_all() {
    const DType from = random_.pick(tensors_)->dtype();
    const DType to = random_.dtype();
    for (Tensor* tensor : tensors_) {
      if (tensor->dtype() == from) *tensor = tensor->cast(to);
    }
  }

  void swap_feed_and_constant() {
    GraphMessage& graph = model_.graph;
    if (graph.initializers.empty()) return;
    std::string& name = random_.pick(graph.initializers).name;
    if (name.starts_with(kFeedPrefix)) {
      name.erase(0, kFeedPrefix.size());
      std::erase_if(graph.inputs, [&](const Port& port) { return port.name == name; });
    } else {
      graph.inputs.push_back({name, {DType::kFloat32}});
      name = feed_name(name);
    }
  }

  // These two put off the checks of shape functions until the run.

  void hide_shapes() {
    const bool hides_ranks = random_.one_in(2);
    for (Port& port : model_.graph.inputs) {
      if (port.shape && random_.below(4) > 0) std::ranges::fill(*port.shape, DeclaredDim());
      if (hides_ranks && random_.below(4) > 0) port.shape.reset();
    }
  }

  void nest() {
    GraphMessage& graph = model_.graph;
    require(graph.nodes.size() > 1 || nodes_[0]->op != "If", "it is nested already");
    const auto branch = std::make_shared<GraphMessage>();
    branch->nodes = std::exchange(graph.nodes, {});
    branch->outputs = graph.outputs;
    NodeMessage choice = {.op = "If",
                          .inputs = {"taken"},
                          .attributes = {{"then_branch", branch}, {"else_branch", branch}}};
    for (Port& port : graph.outputs) choice.outputs.push_back(port.name += "_out");
    graph.nodes = {choice};
    graph.inputs.push_back({"taken", {DType::kBool}});
    graph.initializers.push_back({feed_name("taken"), Tensor::scalar(true)});
  }

  void change_declaration() {
    if (model_.graph.inputs.empty()) return;
    auto& shape = random_.pick(model_.graph.inputs).shape;
    if (random_.one_in(3)) return shape.reset();
    shape.emplace(1, random_.one_in(2) ? DeclaredDim() : DeclaredDim(1));
    if (random_.one_in(2)) shape->resize(kMaxRank, shape->back());
  }

  ModelMessage& model_;
  Hostile& random_;
  std::vector<NodeMessage*> nodes_;
  std::vector<Tensor*> tensors_;
  Strings names_ = {""};
};

/// Makes each input's declaration true of its feed, and leaves open what was open.
void declare_feeds(GraphMessage& graph) {
  for (Port& port : graph.inputs) {
    const auto feed =
        std::ranges::find(graph.initializers, feed_name(port.name), &NamedTensor::name);
    if (feed == graph.initializers.end()) continue;
    port.type.dtype = feed->tensor.dtype();
    if (!port.shape) continue;
    port.shape->resize(feed->tensor.rank());
    for (size_t axis = 0; axis < port.shape->size(); ++axis) {
      if (auto* size = std::get_if<int64_t>(&(*port.shape)[axis]))
        *size = feed->tensor.shape()[axis];
    }
  }
}

}  // namespace

std::string mutate_graph(std::string_view bytes, Hostile& random) {
  ModelMessage model = parse(bytes);
  Mutator(model, random).mutate();
  declare_feeds(model.graph);
  return serialize_model(model);
}

std::string chain_graphs(std::string_view first, std::string_view second, Hostile& random) {
  ModelMessage model = parse(first);
  ModelMessage next = parse(second);
  GraphMessage& graph = model.graph;
  require(!graph.outputs.empty() && !next.graph.inputs.empty() &&
              graph.nodes.size() + next.graph.nodes.size() <= 12,
          "they do not chain");
  const std::string link = random.pick(graph.outputs).name;
  const std::string linked = next.graph.inputs[0].name;
  const std::string suffix = text("_{}", random.below(1000));
  const auto rename = [&](std::string& name) {
    if (!name.empty()) name = name == linked ? link : name + suffix;
  };
  edit_nodes(next, [&](std::vector<NodeMessage>& nodes, std::span<NamedTensor> initializers) {
    for (NamedTensor& each : initializers) each.name += suffix;
    for (NodeMessage& node : nodes) {
      std::ranges::for_each(node.inputs, rename);
      std::ranges::for_each(node.outputs, rename);
    }
  });
  next.graph.inputs.erase(next.graph.inputs.begin());
  for (auto* ports : {&next.graph.inputs, &next.graph.outputs}) {
    for (Port& port : *ports) rename(port.name);
  }
  std::ranges::move(next.graph.nodes, std::back_inserter(graph.nodes));
  std::ranges::move(next.graph.initializers, std::back_inserter(graph.initializers));
  std::ranges::move(next.graph.inputs, std::back_inserter(graph.inputs));
  graph.outputs = next.graph.outputs;
  for (const auto& [domain, version] : next.metadata.opsets)
    model.metadata.opsets[domain] = std::max(model.metadata.opsets[domain], version);
  return serialize_model(model);
}

}  // namespace onward::fuzz
