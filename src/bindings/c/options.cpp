#include "bindings/c/api.h"
#include "frontend/plug_ins/operators.h"
#include "ort_api/kernels/custom_operators.h"
#include "providers/builtin.h"

using namespace onward;
using c::given;
using c::given_text;

namespace {

OnwardStatus change(OnwardOptions* options, FunctionRef<void(frontend::Options&)> work) {
  return c::guarded([&] { work(given(options, "options")); });
}

}  // namespace

OnwardStatus onward_options_create(OnwardOptions** options) {
  return c::guarded([&] {
    OnwardOptions*& target = given(options, "options");
    target = new OnwardOptions;
  });
}

void onward_options_destroy(OnwardOptions* options) { delete options; }

OnwardStatus onward_options_set_threads(OnwardOptions* options, int32_t count) {
  return change(options, [&](auto& o) { o.set_threads(count); });
}

OnwardStatus onward_options_set_memory_limit(OnwardOptions* options, size_t bytes) {
  return change(options, [&](auto& o) { o.set_memory_limit(bytes); });
}

OnwardStatus onward_options_set_optimization(OnwardOptions* options, OnwardOptimization level) {
  return change(options, [&](auto& o) {
    require(level >= ONWARD_OPTIMIZE_NONE && level <= ONWARD_OPTIMIZE_ALL,
            "expected one of ONWARD_OPTIMIZE_*, got {}", level);
    o.session.level = static_cast<OptimizationLevel>(level);
  });
}

OnwardStatus onward_options_set_precision(OnwardOptions* options, OnwardType type) {
  return change(options, [&](auto& o) {
    require(type == ONWARD_FLOAT32 || type == ONWARD_BFLOAT16,
            "expected ONWARD_FLOAT32 or ONWARD_BFLOAT16, got {}", type);
    o.session.precision = type == ONWARD_BFLOAT16 ? Precision::kBFloat16 : Precision::kFloat32;
  });
}

OnwardStatus onward_options_add_provider(OnwardOptions* options, const char* name,
                                         const char* const* keys, const char* const* values,
                                         size_t count) {
  return change(options, [&](auto& o) {
    std::pair<std::string, ProviderOptions> provider = {given_text(name, "name"), {}};
    for (size_t i = 0; i < count; ++i) {
      provider.second[given_text(given(keys, count, "keys")[i], "keys")] =
          given_text(given(values, count, "values")[i], "values");
    }
    // A wrong name or option is an error now. One that does not work here is reported with the
    // session.
    if (provider_registry().status(provider.first).works()) provider_registry().create({provider});
    o.providers.push_back(std::move(provider));
  });
}

OnwardStatus onward_options_set_strict_providers(OnwardOptions* options, int strict) {
  return change(options, [&](auto& o) { o.session.strict_providers = strict != 0; });
}

OnwardStatus onward_options_set_dimension(OnwardOptions* options, const char* name, int64_t size) {
  return change(options, [&](auto& o) {
    require(size >= 0, "expected a size of 0 or more, got {}", size);
    o.load.sizes_by_name[given_text(name, "name")] = size;
  });
}

OnwardStatus onward_options_set_initializer(OnwardOptions* options, const char* name,
                                            const OnwardValue* tensor) {
  return change(options, [&](auto& o) {
    o.load.initializers.insert_or_assign(given_text(name, "name"),
                                         given(tensor, "tensor").datum.tensor().clone());
  });
}

OnwardStatus onward_options_set_data_folder(OnwardOptions* options, const char* path) {
  return change(options, [&](auto& o) { o.load.data_folder = c::given_path(path); });
}

OnwardStatus onward_options_set_config_entry(OnwardOptions* options, const char* key,
                                             const char* value) {
  return change(options, [&](auto& o) {
    o.set_config_entry(given_text(key, "key"), given_text(value, "value"));
  });
}

OnwardStatus onward_options_set_profiling(OnwardOptions* options, int enabled) {
  return change(options, [&](auto& o) { o.enables_profiling = enabled != 0; });
}

OnwardStatus onward_options_add_operator(OnwardOptions* options, const OnwardOperator* table) {
  return c::guarded([&] {
    UserOperator user = frontend::adopt_operator(given(table, "table"));
    given(options, "options").add_operators({std::move(user)});
  });
}

OnwardStatus onward_options_add_operator_library(OnwardOptions* options, const char* path) {
  return change(options, [&](auto& o) { ort::add_operator_library(o, c::given_path(path)); });
}

OnwardStatus onward_options_add_rewrite(OnwardOptions* options, const char* pattern,
                                        const char* replacement) {
  return change(options, [&](auto& o) {
    o.load.substitutions.emplace_back(given_text(pattern, "pattern"),
                                      given_text(replacement, "replacement"));
  });
}
