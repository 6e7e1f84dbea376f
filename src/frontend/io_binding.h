// onnxruntime's IOBinding, which names a run's inputs and outputs ahead of it.
#pragma once

#include "frontend/inference_session.h"

namespace onward::frontend {

/// Bound memory is read and written in each run. A binding does not keep its session alive, and
/// serves any session that has the names which are bound. One thread at a time may use it.
class IoBinding {
 public:
  struct Output {
    std::string name;
    /// This is the type that the model declares.
    Type type;
    /// These two are as in a Fetch.
    std::optional<Tensor> target;
    std::shared_ptr<Device> device;
    /// This is the target, or else what the latest run made, if there has been one.
    std::optional<Datum> value;
  };

  explicit IoBinding(const InferenceSession& session);

  // Each of these three replaces an earlier binding of the name, and throws if it is unknown.

  void bind_input(const std::string& name, Datum value);
  /// Has each run write an output into a tensor of its type and shape.
  void bind_output(const std::string& name, const Tensor& target);
  /// Has each run give an output new memory on a device, or on the host if that is null.
  void bind_output(const std::string& name, std::shared_ptr<Device> device);

  void clear_inputs() { inputs_.clear(); }
  void clear_outputs() { outputs_.clear(); }

  /// Waits for the work that other libraries have queued on the devices that hold inputs.
  void synchronize_inputs() const;

  /// Fills in the request's feeds and fetches, and runs it.
  void run(const InferenceSession& session, Request request);

  /// Lists them in the order in which they were bound.
  const std::vector<Output>& bound_outputs() const { return outputs_; }
  /// Does the same, but throws unless each has a value.
  const std::vector<Output>& outputs() const;

 private:
  /// Finds or adds the entry for an output, and empties it.
  Output& rebind(const std::string& name);

  Strings input_names_;
  std::vector<Port> output_ports_;
  std::map<std::string, Datum> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace onward::frontend
