#include "frontend/plug_ins/provider_views.h"

#include "runtime/run.h"

namespace onward::frontend {

void Host::call(const OnwardProvider& table, Run* run, FunctionRef<void(Host&)> work) {
  Host host(table, run);
  work(host);
  with_context([&] { host.state.finish(); }, [&] { return std::string(table.name); });
}

Host::Host(const OnwardProvider& table, Run* run)
    : OnwardHost{sizeof(OnwardHost), report, write_log, lend_memory, share},
      table_(table),
      run_(run) {}

void Host::report(OnwardHost* table, const char* message) { of(table).state.report(message); }

void Host::write_log(OnwardHost* table, OnwardSeverity severity, const char* message) {
  Host& self = of(table);
  self.state.guarded([&] {
    (self.run_ != nullptr ? self.run_->logger() : Logger())
        .write(severity_numbered(severity), "{}: {}", self.table_.name,
               message != nullptr ? message : "");
  });
}

void* Host::lend_memory(OnwardHost* table, size_t bytes) {
  Host& self = of(table);
  return self.state.guarded([&] {
    const Shape shape = {static_cast<int64_t>(bytes)};
    return self.state
        .lend(self.run_ != nullptr
                  ? self.run_->environment().arena(Environment::kHost).tensor(DType::kUInt8, shape)
                  : Tensor(DType::kUInt8, shape))
        ->data;
  });
}

int Host::share(OnwardHost* table, size_t count, double cycles, CCall::Body body, void* data) {
  Host& self = of(table);
  Team alone(1);
  return self.state.share(self.run_ != nullptr ? self.run_->team() : alone, count, cycles, body,
                          data);
}

NodeView::NodeView(const Node& node, const Setup* setup, CCall& state)
    : OnwardNode{},
      node_(node),
      state_(state),
      domain_(node.op().domain()),
      op_(node.op().short_name()) {
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Value* x = node.input(i);
    const Tensor* contents = x == nullptr                           ? nullptr
                             : setup == nullptr                     ? x->constant()
                             : node.op().signature.decides_shape(i) ? &setup->contents(i)
                                                                    : nullptr;
    add(x, x != nullptr && setup != nullptr ? std::optional(setup->shape(i)) : std::nullopt,
        contents);
  }
  for (size_t i = 0; i < node.outputs().size(); ++i)
    add(node.output(i), setup != nullptr ? std::optional(setup->out_shape(i)) : std::nullopt,
        nullptr);
  static_cast<OnwardNode&>(*this) = {sizeof(OnwardNode),    domain_.c_str(),
                                     op_.c_str(),           node.op().since,
                                     node.inputs().size(),  operands_.data(),
                                     node.outputs().size(), operands_.data() + node.inputs().size(),
                                     get_attribute};
}

void NodeView::add(const Value* value, std::optional<Shape> shape, const Tensor* contents) {
  if (!shape && value != nullptr && value->rank() >= 0) {
    shape.emplace();
    for (const Dim& dim : value->shape()) shape->push_back(dim.is_constant() ? dim.value() : -1);
  }
  operands_.push_back(
      {value != nullptr ? static_cast<OnwardType>(value->dtype()) : ONWARD_UNDEFINED,
       shape ? std::ssize(*shape) : -1, shapes_.emplace_back(shape.value_or(Shape())).data(),
       contents != nullptr ? contents->bytes() : nullptr});
}

const OnwardArray* NodeView::get_attribute(const OnwardNode* table, const char* name) {
  const auto& self = *static_cast<const NodeView*>(table);
  if (name == nullptr) return nullptr;
  const Attribute* given = find_attribute(self.node_.attributes(), name);
  return self.state_.guarded([&] {
    return self.state_.lend(given != nullptr ? given
                                             : find_attribute(self.node_.op().attributes, name));
  });
}

}  // namespace onward::frontend
