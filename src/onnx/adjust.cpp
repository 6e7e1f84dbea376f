#include "onnx/adjust.h"

#include <algorithm>

#include "base/error.h"

namespace onward::onnx {
namespace {

void replace_initializers(GraphMessage& graph, const LoadOptions& options) {
  std::set<std::string_view> replaced;
  for (NamedTensor& initializer : graph.initializers) {
    const auto given = options.initializers.find(initializer.name);
    if (given == options.initializers.end()) continue;
    require_replaces(given->second, initializer.name, initializer.tensor.dtype(),
                     initializer.tensor.shape());
    initializer.tensor = given->second;
    replaced.insert(given->first);
  }
  // One set of options may serve several models, so this is no error.
  for (const auto& [name, tensor] : options.initializers) {
    if (!replaced.contains(name))
      options.logger.write(Severity::kWarning, "the model has no initializer '{}' to replace",
                           name);
  }
}

void fix_sizes(Port& port, const LoadOptions& options) {
  for (size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
    DeclaredDim& dim = (*port.shape)[axis];
    const auto fix = [&](const std::map<std::string, int64_t>& sizes, const std::string& key) {
      const auto wanted = sizes.find(key);
      if (wanted == sizes.end()) return;
      require(wanted->second >= 0, "expected the size given for '{}' to be 0 or more, got {}", key,
              wanted->second);
      const auto* size = std::get_if<int64_t>(&dim);
      require(size == nullptr || *size == wanted->second,
              "'{}' cannot be {}, since '{}' has the shape {}", key, wanted->second, port.name,
              port.shape_text());
      dim = wanted->second;
    };
    if (const auto* name = std::get_if<std::string>(&dim))
      fix(options.sizes_by_name, std::string(*name));
    if (axis < port.denotations.size() && !port.denotations[axis].empty()) {
      fix(options.sizes_by_denotation, port.denotations[axis]);
    }
  }
}

}  // namespace

void adjust(ModelMessage& model, const LoadOptions& options) {
  replace_initializers(model.graph, options);
  for (Port& port : model.graph.inputs) fix_sizes(port, options);
  for (Port& port : model.graph.outputs) fix_sizes(port, {.sizes_by_name = options.sizes_by_name});
  int64_t serial = 0;
  for (const Substitution& substitution : options.substitutions) {
    const int64_t matches = substitution.apply(model, serial);
    options.logger.write(Severity::kInfo, "the pattern '{}' matched {} times",
                         substitution.pattern_text(), matches);
  }
}

}  // namespace onward::onnx
