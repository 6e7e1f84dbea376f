// Reading and describing files.

#include "base/memory/file.h"
#include "bindings/python/bindings.h"
#include "onnx/onnx.h"

namespace onward::python {
namespace {

namespace fs = std::filesystem;

nb::object describe_shape(const Port& port) {
  if (!port.shape) return nb::none();
  nb::list shape;
  for (const DeclaredDim& dim : *port.shape) {
    const auto* size = std::get_if<int64_t>(&dim);
    const auto* name = std::get_if<std::string>(&dim);
    shape.append(size   ? nb::object(nb::int_(*size))
                 : name ? nb::object(to_text(*name))
                        : nb::none());
  }
  return shape;
}

template <class T>
nb::dict to_dict(const std::map<std::string, T>& map) {
  nb::dict dict;
  for (const auto& [key, value] : map) {
    if constexpr (std::is_same_v<T, std::string>) {
      dict[to_text(key)] = to_text(value);
    } else {
      dict[to_text(key)] = value;
    }
  }
  return dict;
}

nb::dict summarize(const fs::path& path) {
  const onnx::Summary summary = onnx::summarize_model(path, *frontend::builtin_ops());
  nb::dict result = describe(summary.model.metadata);
  result["inputs"] = describe(summary.model.inputs);
  result["outputs"] = describe(summary.model.outputs);
  nb::list unsupported;
  for (const std::string& line : summary.unsupported) unsupported.append(to_text(line));
  result["unsupported"] = unsupported;
  return result;
}

}  // namespace

onnx::Source to_source(nb::handle source) {
  if (!nb::isinstance<nb::bytes>(source)) return nb::cast<fs::path>(source);
  const auto bytes = nb::borrow<nb::bytes>(source);
  return onnx::Bytes{{bytes.c_str(), bytes.size()}};
}

nb::list describe(const std::vector<Port>& ports) {
  nb::list list;
  for (const Port& port : ports) {
    nb::dict entry;
    entry["name"] = to_text(port.name);
    entry["type"] = to_string(port.type);
    entry["dtype"] = to_string(port.type.dtype);
    entry["shape"] = describe_shape(port);
    entry["has_default"] = port.default_value.has_value();
    list.append(entry);
  }
  return list;
}

nb::dict describe(const Metadata& metadata) {
  nb::dict dict;
  dict["producer_name"] = to_text(metadata.producer_name);
  dict["producer_version"] = to_text(metadata.producer_version);
  dict["domain"] = to_text(metadata.domain);
  dict["description"] = to_text(metadata.description);
  dict["graph_name"] = to_text(metadata.graph_name);
  dict["graph_description"] = to_text(metadata.graph_description);
  dict["version"] = metadata.version.value_or(0);
  dict["ir_version"] = metadata.ir_version;
  dict["opsets"] = to_dict(metadata.opsets);
  dict["metadata"] = to_dict(metadata.custom);
  dict["operators"] = to_dict(metadata.operator_counts);
  dict["parameter_count"] = metadata.parameter_count;
  dict["parameter_bytes"] = metadata.parameter_bytes;
  return dict;
}

void bind_models(nb::module_& module) {
  module.def("operators", [] {
    std::map<std::string, bool> is_composite;
    for (const OpDef* op : frontend::builtin_ops()->list())
      is_composite[op->name] = op->decompose != nullptr;
    return is_composite;
  });
  module.def("element_types", [] {
    std::map<int, std::pair<std::string_view, std::string_view>> names;
    for (int i = 1; i < kDTypeCount; ++i)
      names[i] = {info(dtype_from_onnx(i)).name, info(dtype_from_onnx(i)).onnx_name};
    return names;
  });
  module.def("summarize", summarize);
  module.def("external_data_files", onnx::external_data_files);
  module.def("is_same_file", is_same_file);
  module.def("require_not_read", require_not_read);
  module.def("load_tensor", [](const fs::path& path) {
    const onnx::NamedTensor loaded = onnx::load_tensor(path);
    return nb::make_tuple(to_text(loaded.name), to_python(loaded.tensor));
  });
}

}  // namespace onward::python
