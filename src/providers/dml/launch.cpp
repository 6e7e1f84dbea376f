#include "providers/dml/launch.h"

#include "runtime/evaluation.h"
#include "runtime/partition.h"

namespace onward::dml {
namespace {

using Ports = std::vector<Description::Port>;

DmlStream& stream_of(const Call& call, DmlDevice& device) {
  return static_cast<DmlStream&>(call.run().stream(device));
}

template <class Locate>
std::vector<Binding> bindings(const Ports& ports, bool owned, const Locate& locate) {
  std::vector<Binding> all(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].index != Operand::kAbsent && ports[i].is_owned == owned)
      all[i] = {locate(ports[i].index), ports[i].bytes};
  }
  return all;
}

void require_in_range(const Tensor& indices, const Shape& sizes, const Node& node) {
  size_t turn = 0;
  for (const int64_t index : indices.to_ints()) {
    const int64_t size = sizes[turn++ % sizes.size()];
    if (index >= -size && index < size) continue;
    fail(ErrorCode::kInvalidArgument, "{}: index {} is out of range for an axis of size {}",
         node.describe(), index, size);
  }
}

}  // namespace

Launch launch_on_device(const Setup& s, const OperatorTable::Describe& describe,
                        const Target& target, bool may_own) {
  for (size_t i = 0; i < s.input_count() && !s.node.is("Concat"); ++i) {
    if (s.has(i) && s.size(i) == 0 && !s.node.op().signature.decides_shape(i))
      throw Inexpressible();
  }
  Description description;
  Task task = {s, s.node, description, may_own};
  describe(task);
  const auto constant = [&](int i) { return s.node.input(i)->constant()->address(); };
  auto compiled = target.device.compile(description, bindings(description.inputs(), true, constant),
                                        target.uses_metacommands);

  std::function<void(const Tensor&)> inspect;
  if (!task.indexed.empty()) {
    inspect = [sizes = task.indexed, &node = s.node](const Tensor& indices) {
      require_in_range(indices, sizes, node);
    };
    if (const Tensor* fixed = s.node.input(1)->constant()) std::exchange(inspect, {})(*fixed);
  }
  return [&device = target.device, compiled = std::move(compiled), inputs = description.inputs(),
          outputs = description.outputs(), inspect, index_type = inspect ? s.dtype(1) : DType(),
          index_count = inspect ? s.size(1) : 0](const Call& call) {
    if (Profile* profile = call.run().profile()) profile->current = {{"DirectML"}};
    DmlStream& stream = stream_of(call, device);
    if (inspect) stream.watch(call.input(1), Tensor(index_type, {index_count}), inspect);
    stream.dispatch(compiled, bindings(inputs, false, [&](int i) { return call.input(i); }),
                    bindings(outputs, false, [&](int i) { return call.output(i); }));
  };
}

Launch launch_through_host(const Setup& s, DmlDevice& device,
                           std::shared_ptr<const OpRegistry> ops) {
  std::vector<std::pair<DType, Shape>> layouts(s.input_count());
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (s.has(i)) layouts[i] = {s.dtype(i), s.shape(i)};
  }
  return [&node = s.node, &device, ops = std::move(ops), layouts](const Call& call) {
    call.run().logger().write(Severity::kInfo,
                              "DirectML cannot take the shapes of the {}, so it runs on the CPU",
                              node.describe());
    if (Profile* profile = call.run().profile())
      profile->current = {{"the CPU"}, "DirectML cannot take its shapes"};
    DmlStream& stream = stream_of(call, device);
    stream.check();
    Graph graph(ops);
    Values inputs(layouts.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.input(i) == nullptr) continue;
      const Tensor x(layouts[i].first, layouts[i].second);
      const auto host = host_device()->create_stream();
      Stream& source = node.op().signature.decides_shape(i) ? *host : stream;
      if (x.size() > 0) source.download(x.bytes(), call.input(i), x.byte_size());
      inputs[i] = graph.add_constant(x);
    }
    const Environment& all = call.run().environment();
    const Environment cpu({all.providers().back()}, all.threads());
    const std::vector<Tensor> results =
        evaluate(Builder(graph).copy(node, inputs), cpu, with_private_ops(ops, cpu.providers()));
    for (size_t i = 0; i < results.size(); ++i)
      stream.upload(call.output(i), results[i].bytes(), results[i].byte_size());
  };
}

}  // namespace onward::dml
