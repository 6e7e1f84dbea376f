// The options of a session, and operators that are Python functions.

#include "bindings/python/bindings.h"
#include "frontend/stored_options.h"
#include "ort_api/kernels/custom_operators.h"

namespace onward::python {
namespace {

/// Raises a UserWarning. These functions are called by a private Python function, which a public
/// one has called, and the warning names the line that called that.
constexpr auto kWarn = [](const std::string& message) {
  constexpr int kStackLevel = 3;
  const Locked locked;
  if (PyErr_WarnFormat(PyExc_UserWarning, kStackLevel, "%U", to_text(message).ptr()) < 0)
    throw nb::python_error();
};

using ProviderList = decltype(frontend::Options::providers);

Config make_config(const ProviderList& providers, int level, int threads, int precision) {
  Config config;
  config.providers = providers;
  config.session.level = static_cast<OptimizationLevel>(level);
  config.set_threads(threads);
  config.session.precision = static_cast<Precision>(precision);
  return config;
}

/// Python's lock is released, since starting a provider's driver can take seconds.
void resolve(frontend::Options& options) {
  const Unlocked unlocked;
  options = options.resolved(kWarn);
}

/// The function may keep the array, so that must not be a view of someone else's memory.
nb::object read_only_array(const Tensor& tensor) {
  nb::object array = to_python(tensor.owned());
  array.attr("flags").attr("writeable") = false;
  return array;
}

nb::dict attributes_of(const Node& node) {
  nb::dict all;
  for (const Attribute& attribute : node.attributes()) {
    const auto convert = []<class T>(const T& value) -> nb::object {
      if constexpr (std::is_same_v<T, Tensor>)
        return read_only_array(value);
      else if constexpr (std::is_same_v<T, std::string>)
        return to_python(Tensor::scalar(value)).attr("item")();
      else if constexpr (std::is_same_v<T, Strings>)
        return to_python(Tensor::of(value)).attr("tolist")();
      else if constexpr (std::is_same_v<T, Type>)
        return to_text(to_string(value));
      else if constexpr (std::is_same_v<T, std::monostate>)
        return nb::none();
      else
        return nb::cast(value);
    };
    all[to_text(attribute.name)] = std::visit(convert, attribute.content);
  }
  return all;
}

std::vector<Tensor> call_function(const nb::object& function, const DynamicCall& call) {
  const Locked locked;
  nb::list inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i)
    inputs.append(call.has(i) ? read_only_array(call.tensor(i)) : nb::none());
  const nb::object given = function(*inputs, **attributes_of(call.node));
  const Values& outputs = call.node.outputs();
  std::vector<Tensor> results;
  std::vector<nb::object> keep_alive;
  for (nb::handle item : nb::isinstance<nb::tuple>(given) ? given : nb::make_tuple(given)) {
    const Type& type = outputs[std::min(results.size(), outputs.size() - 1)]->facts.type;
    results.push_back(item.is_none() ? Tensor()
                                     : to_host_tensor(item, type.dtype, keep_alive).owned());
  }
  return results;
}

void add_operator(Config& config, const std::string& domain, const std::string& name,
                  nb::object function, const Ints& output_types, bool keeps_shape) {
  std::vector<DType> types;
  for (const int64_t number : output_types)
    types.push_back(number == 0 ? DType::kUndefined : dtype_from_onnx(number));
  config.add_operators({{domain, name, types, keeps_shape,
                         [held = shared(std::move(function))](const DynamicCall& call) {
                           return call_function(*held, call);
                         }}});
}

}  // namespace

void bind_options(nb::module_& module) {
  nb::class_<Config>(module, "SessionConfig")
      .def(nb::new_(&make_config))
      .def("resolve", [](Config& self) { resolve(self); })
      .def_ro("providers", &Config::providers)
      .def("set_config_entry",
           [](Config& self, nb::handle key, nb::handle value) {
             self.set_config_entry(to_bytes(key), to_bytes(value));
           })
      .def("enable_profiling", [](Config& self) { self.enables_profiling = true; })
      .def(
          "set_optimized_model_path",
          [](Config& self, const std::filesystem::path& path) { self.optimized_model_path = path; })
      .def("set_strict_providers", [](Config& self) { self.session.strict_providers = true; })
      .def("set_memory_limit", [](Config& self, size_t bytes) { self.set_memory_limit(bytes); })
      .def("set_logger",
           [](Config& self, int severity, const std::string& id) {
             self.session.logger = make_logger(severity, id);
           })
      .def(
          "set_data_folder",
          [](Config& self, const std::filesystem::path& folder) { self.load.data_folder = folder; })
      .def("set_sizes",
           [](Config& self, const std::map<std::string, int64_t>& by_name,
              const std::map<std::string, int64_t>& by_denotation) {
             self.load.sizes_by_name = by_name;
             self.load.sizes_by_denotation = by_denotation;
           })
      .def("add_file",
           [](Config& self, const std::string& name, nb::handle bytes) {
             self.load.files[name] = to_host_tensor(bytes, DType::kUInt8, self.keep_alive).buffer();
           })
      .def("add_initializer",
           [](Config& self, const std::string& name, nb::handle array, int64_t type) {
             self.load.initializers[name] =
                 to_host_tensor(array, dtype_from_onnx(type), self.keep_alive);
           })
      .def("add_operator", add_operator)
      .def("add_operator_library",
           [](Config& self, const std::filesystem::path& path) {
             ort::add_operator_library(self, path);
           })
      .def("add_rewrite", [](Config& self, std::string_view pattern, std::string_view replacement) {
        self.load.substitutions.emplace_back(pattern, replacement);
      });
  module.def("check_config_entry", [](nb::handle key, nb::handle value) {
    frontend::check_config_entry(to_bytes(key), to_bytes(value));
  });
  module.def("read_stored_options", [](nb::handle source) {
    return frontend::read_stored_options(to_source(source), kWarn);
  });
}

}  // namespace onward::python
