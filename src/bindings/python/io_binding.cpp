// IOBinding, over Python's objects.

#include "frontend/io_binding.h"

#include "bindings/python/session.h"

namespace onward::python {
namespace {

/// Each run converts the bound objects afresh, since a list or a strided array is copied, and may
/// have changed since it was bound.
class Binding {
 public:
  explicit Binding(const frontend::InferenceSession& session) : binding_(session) {}

  void bind_input(nb::handle name, nb::handle value) {
    // `synchronize_inputs` must see a tensor on a device even before the first run.
    idle().bind_input(std::string(to_name(name)),
                      nb::isinstance<Tensor>(value) ? Datum(nb::cast<Tensor>(value)) : Datum());
    inputs_[name] = value;
  }

  void bind_target(nb::handle name, nb::object target) {
    const std::string key(to_name(name));
    idle().bind_output(key, to_target(target, key));
    targets_[key] = std::move(target);
  }

  void bind_device(nb::handle name, Device* device) {
    const std::string key(to_name(name));
    idle().bind_output(key, device != nullptr ? device->shared_from_this() : nullptr);
    targets_.erase(key);
  }

  void clear_inputs() {
    idle().clear_inputs();
    inputs_.clear();
    converted_.clear();
  }

  void clear_outputs() {
    idle().clear_outputs();
    targets_.clear();
  }

  void synchronize_inputs() {
    const Turn turn(*this);
    const Unlocked unlocked;
    binding_.synchronize_inputs();
  }

  void run(const frontend::InferenceSession& session, const RunSettings& settings) {
    const Turn turn(*this);
    converted_.clear();
    for (Feed& feed : to_feeds(inputs_, session, converted_))
      binding_.bind_input(std::string(feed.name), std::move(feed.value));
    for (const auto& [name, target] : targets_) binding_.bind_output(name, to_target(target, name));
    frontend::Request request = to_request(settings);
    request.poll = signal_poll();
    {
      const Unlocked unlocked;
      binding_.run(session, std::move(request));
    }
    // An array of strings holds Python's objects, which the run could not write.
    for (const auto& output : binding_.outputs()) {
      if (output.target && output.target->dtype() == DType::kString)
        targets_.at(output.name)[nb::ellipsis()] = to_python(*output.target);
    }
  }

  /// Gives each output's value and its declared type.
  nb::list outputs() {
    nb::list list;
    for (const auto& output : idle().outputs()) {
      list.append(
          nb::make_tuple(output.target ? targets_.at(output.name) : to_python(*output.value),
                         to_string(output.type)));
    }
    return list;
  }

 private:
  /// While one lives, other threads may run, and must not free what the binding is using.
  class Turn {
   public:
    explicit Turn(Binding& owner) : owner_(owner) {
      owner.idle();
      owner.is_busy_ = true;
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { owner_.is_busy_ = false; }

   private:
    Binding& owner_;
  };

  frontend::IoBinding& idle() {
    if (is_busy_)
      fail(ErrorCode::kFail, "this IOBinding is in a run; give each thread one of its own");
    return binding_;
  }

  frontend::IoBinding binding_;
  nb::dict inputs_;
  /// The inputs of the latest run are views of these arrays.
  std::vector<nb::object> converted_;
  std::map<std::string, nb::object> targets_;
  bool is_busy_ = false;
};

}  // namespace

void bind_io_binding(nb::module_& module) {
  nb::class_<Binding>(module, "IoBinding")
      .def(nb::init<const frontend::InferenceSession&>())
      .def("bind_input", &Binding::bind_input, nb::arg().none(), nb::arg().none())
      .def("bind_target", &Binding::bind_target, nb::arg().none(), nb::arg())
      .def("bind_device", &Binding::bind_device, nb::arg().none(), nb::arg().none())
      .def("clear_inputs", &Binding::clear_inputs)
      .def("clear_outputs", &Binding::clear_outputs)
      .def("synchronize_inputs", &Binding::synchronize_inputs)
      .def("run", &Binding::run, nb::arg(), nb::arg().none())
      .def("outputs", &Binding::outputs);
}

}  // namespace onward::python
