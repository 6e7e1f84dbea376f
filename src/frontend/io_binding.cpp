#include "frontend/io_binding.h"

#include <algorithm>
#include <set>

namespace onward::frontend {
namespace {

Strings names_of(const std::vector<Port>& ports) {
  Strings names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

std::string quoted_list(const Strings& names) {
  return names.empty() ? "[]" : text("['{}']", join(names, "', '"));
}

[[noreturn]] void refuse_name(std::string_view kind, const std::string& name,
                              const Strings& known) {
  fail(ErrorCode::kInvalidArgument, "the model has no {} '{}'; expected one of {}", kind, name,
       quoted_list(known));
}

}  // namespace

IoBinding::IoBinding(const InferenceSession& session)
    : input_names_(names_of(session.engine().inputs())),
      output_ports_(session.engine().outputs()) {}

void IoBinding::bind_input(const std::string& name, Datum value) {
  if (std::ranges::find(input_names_, name) == input_names_.end())
    refuse_name("input", name, input_names_);
  inputs_[name] = std::move(value);
}

void IoBinding::bind_output(const std::string& name, const Tensor& target) {
  Output& output = rebind(name);
  output.target = target;
  output.value = target;
}

void IoBinding::bind_output(const std::string& name, std::shared_ptr<Device> device) {
  rebind(name).device = std::move(device);
}

IoBinding::Output& IoBinding::rebind(const std::string& name) {
  const auto port = std::ranges::find(output_ports_, name, &Port::name);
  if (port == output_ports_.end()) refuse_name("output", name, names_of(output_ports_));
  const auto bound = std::ranges::find(outputs_, name, &Output::name);
  Output& output = bound != outputs_.end() ? *bound : outputs_.emplace_back();
  output = {name, port->type};
  return output;
}

void IoBinding::synchronize_inputs() const {
  std::set<Device*> devices;
  for (const auto& [name, value] : inputs_) {
    if (value.is_tensor()) devices.insert(&value.tensor().device());
  }
  for (Device* device : devices) device->wait_for_others();
}

void IoBinding::run(const InferenceSession& session, Request request) {
  require(!outputs_.empty(), "no output is bound; call bind_output first");
  for (const auto& [name, value] : inputs_) request.feeds.push_back({name, value});
  for (const Output& output : outputs_) {
    request.fetches.push_back(
        {session.engine().output_index(output.name), output.target, output.device});
  }
  std::vector<Datum> values = session.run(request);
  for (size_t i = 0; i < values.size(); ++i) outputs_[i].value = std::move(values[i]);
}

const std::vector<IoBinding::Output>& IoBinding::outputs() const {
  Strings missing;
  for (const Output& output : outputs_) {
    if (!output.value) missing.push_back(output.name);
  }
  require(missing.empty(), "no run has made {} yet; call run_with_iobinding first",
          quoted_list(missing));
  return outputs_;
}

}  // namespace onward::frontend
