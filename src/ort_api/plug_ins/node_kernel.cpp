#include "ort_api/plug_ins/node_kernel.h"

#include "ort_api/kernels/kernel_context.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

/// The runtime decides where each operand lies, by the operator's signature. Where the kernel wants
/// one elsewhere, it is copied.
class NodeKernel {
 public:
  NodeKernel(Instance instance, const OrtKernelRegistry::Entry& entry, const Node& node)
      : instance_(std::move(instance)),
        definition_(entry.definition),
        node_(node),
        info_(node, std::max(entry.definition.first_opset, node.op().since), instance_.host) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Tensor* constant = node.input(i) != nullptr ? node.input(i)->constant() : nullptr;
      if (constant != nullptr)
        info_.inputs[i].constant = value_on(input_device(i), constant->owned());
    }
    OrtKernelImpl* made = nullptr;
    call_foreign([&] { check(entry.create(entry.state, &info_, &made)); });
    if (made == nullptr) fail(ErrorCode::kFail, "the plug-in made no kernel for it");
    kernel_.reset(made);
    if (made->PrePackWeight != nullptr) pack_weights();
  }

  Launch prepare(Setup& setup) const {
    setup.involve_host();
    std::vector<Shape> inputs;
    std::vector<Shape> outputs;
    std::vector<std::optional<OrtValue>> known;
    for (size_t i = 0; i < setup.input_count(); ++i) {
      inputs.push_back(setup.has(i) ? setup.shape(i) : Shape());
      known.push_back(setup.has(i) ? info_.inputs[i].constant : OrtValue());
      if (!known[i] && node_.op().signature.decides_shape(i))
        known[i] = value_on(input_device(i), setup.contents(i).clone());
    }
    for (size_t i = 0; i < setup.output_count(); ++i) outputs.push_back(setup.out_shape(i));
    return
        [this, inputs, outputs, known](const Call& call) { launch(call, known, inputs, outputs); };
  }

 private:
  struct Release {
    void operator()(OrtKernelImpl* kernel) const { kernel->Release(kernel); }
  };

  const std::shared_ptr<Device>& device() const { return instance_.host.device; }
  const std::shared_ptr<Device>& input_device(size_t i) const {
    return definition_.reads_on_host(i) ? host_device() : device();
  }

  void pack_weights() {
    OrtAllocator* allocator = new_allocator(memory_info_of(*device()), device());
    packing_allocator_.reset(allocator, table<OrtApi>().ReleaseAllocator);
    for (size_t i = 0; i < info_.inputs.size(); ++i) {
      bool is_packed = false;
      if (const auto& weight = info_.inputs[i].constant)
        check(kernel_->PrePackWeight(kernel_.get(), &*weight, static_cast<int>(i), allocator,
                                     nullptr, &is_packed));
    }
  }

  /// Returns a view of memory that the plan has placed.
  static Tensor planned(Device& device, DType dtype, const Shape& shape, Address address) {
    const size_t end = address.offset + product(shape) * size_of(dtype);
    return {dtype, shape,
            std::make_shared<Buffer>(device, address.handle, end, Buffer::Ownership::kBorrowed),
            address.offset};
  }

  void launch(const Call& call, const std::vector<std::optional<OrtValue>>& known,
              const std::vector<Shape>& input_shapes,
              const std::vector<Shape>& output_shapes) const {
    std::vector<OrtValue> inputs;
    for (size_t i = 0; i < known.size(); ++i) {
      Device& home = node_.op().signature.is_read_by_host(i) ? *host_device() : *device();
      inputs.push_back(known[i]
                           ? *known[i]
                           : value_on(input_device(i), planned(home, node_.input(i)->dtype(),
                                                               input_shapes[i], call.input(i))));
    }
    const auto target_of = [&](size_t i) {
      return planned(*device(), node_.output(i)->dtype(), output_shapes[i], call.output(i));
    };
    const auto is_written_in_place = [&](size_t i) {
      const bool is_reachable = device() == host_device() ||
                                (!definition_.writes_on_host(i) && call.output(i).offset == 0);
      return is_reachable && info(node_.output(i)->dtype()).bits >= 8;
    };
    const auto make_output = [&](size_t i, const Shape&) {
      if (is_written_in_place(i)) return OrtValue(target_of(i));
      return OrtValue::allocated(node_.output(i)->dtype(), output_shapes[i],
                                 definition_.writes_on_host(i) ? host_device() : device());
    };
    call.run().stream(*device());  // The run waits only for devices that it has a stream on.
    OrtKernelContext context = {info_.host, call.run(), std::move(inputs),
                                std::vector<OrtValue>(output_shapes.size()), make_output};
    context.compute([&] { return kernel_->Compute(kernel_.get(), &context); });
    for (size_t i = 0; i < output_shapes.size(); ++i) {
      const OrtValue& output = context.outputs[i];
      if (!output.has_value() && node_.output(i)->is_used())
        fail(ErrorCode::kFail, "the plug-in did not make output {}", i);
      if (output.has_value() && !is_written_in_place(i))
        target_of(i).copy_from(output.datum().tensor());
    }
  }

  Instance instance_;
  const OrtKernelDef& definition_;
  const Node& node_;
  OrtKernelInfo info_;
  std::shared_ptr<OrtAllocator> packing_allocator_;
  std::unique_ptr<OrtKernelImpl, Release> kernel_;
};

}  // namespace

Kernel make_node_kernel(const Instance& instance, const OrtKernelRegistry::Entry& entry,
                        const Node& node) {
  return {[kernel = std::make_shared<const NodeKernel>(instance, entry, node)](Setup& setup) {
    return kernel->prepare(setup);
  }};
}

}  // namespace onward::ort
