#include "adapters/adapter.h"

#include <algorithm>

#include "base/system/thread_pool.h"

namespace onward::adapters {
namespace {

/// Drops the names under which models of several classes keep the same body.
std::string_view within_body(std::string_view name) {
  for (const std::string_view root : {"model.", "language_model.", "transformer."}) {
    if (name.starts_with(root)) return within_body(name.substr(root.size()));
  }
  return name;
}

bool ends_with_path(std::string_view whole, std::string_view end) {
  return whole.ends_with(end) && (whole == end || whole[whole.size() - end.size() - 1] == '.');
}

struct Place {
  const Product* product;
  const Module* module;
};

/// An exact name wins. Otherwise one name may lack the start of the other, as "encoder.layer.0"
/// does of "bert.encoder.layer.0", if that leaves one choice.
Place find_place(const std::string& name, const std::vector<Product>& products) {
  std::map<std::string_view, Place> similar;
  for (const Product& product : products) {
    for (const Module& module : product.modules) {
      const std::string_view own = within_body(module.name);
      if (module.name == name) return {&product, &module};
      if (ends_with_path(own, within_body(name)) || ends_with_path(within_body(name), own))
        similar[module.name] = {&product, &module};
    }
  }
  require(similar.size() == 1,
          "the model has no product for the adapter's module '{}'{}; use the model that it was "
          "trained on, in safetensors or in an export that keeps its modules' names",
          name, products.empty() ? "" : text(", but has '{}'", products[0].modules[0].name));
  return similar.begin()->second;
}

}  // namespace

Adapter fit_to(Adapter adapter, const std::vector<Product>& products) {
  for (const auto& [name, change] : std::exchange(adapter.modules, {})) {
    const auto [product, module] = find_place(name, products);
    require(change.a.shape()[1] == product->inputs && change.b.shape()[0] == module->outputs,
            "the adapter's module '{}' takes {} numbers to {}, and the model's takes {} to {}; use "
            "the model that it was trained on",
            name, change.a.shape()[1], change.b.shape()[0], product->inputs, module->outputs);
    require(
        adapter.modules.emplace(module->name, change).second,
        "the adapter has two modules for the model's '{}'; use the model that it was trained on",
        module->name);
  }
  return adapter;
}

LowRank stack(const std::vector<std::pair<Module, LowRank>>& parts, int64_t outputs) {
  int64_t total = 0;
  for (const auto& part : parts) total += part.second.rank();
  const int64_t inputs = parts[0].second.a.shape()[1];
  LowRank all = {Tensor(DType::kFloat32, {total, inputs}),
                 Tensor::zeros(DType::kFloat32, {outputs, total}), 1};
  int64_t done = 0;
  for (const auto& [module, own] : parts) {
    const int64_t rank = own.rank();
    std::ranges::copy(own.a.span<float>(), all.a.data<float>() + done * inputs);
    for (int64_t i = 0; i < own.b.size(); ++i) {
      all.b.data<float>()[(module.first + i / rank) * total + done + i % rank] =
          own.b.data<float>()[i] * static_cast<float>(own.scale);
    }
    done += rank;
  }
  return all;
}

Tensor merge(const Tensor& matrix, bool is_transposed, const LowRank& change, int threads) {
  Tensor sum = matrix.clone().cast(DType::kFloat32);
  const int64_t rank = change.rank();
  const int64_t inputs = change.a.shape()[1];
  const int64_t outputs = change.b.shape()[0];
  Team(threads).for_ranges(
      outputs, static_cast<double>(rank * inputs), [&](int64_t i, int64_t end) {
        for (std::vector<float> row(inputs); i < end; ++i) {
          std::ranges::fill(row, 0);
          for (int64_t r = 0; r < rank; ++r) {
            const float factor =
                change.b.data<float>()[i * rank + r] * static_cast<float>(change.scale);
            const float* a = change.a.data<float>() + r * inputs;
            for (int64_t k = 0; k < inputs; ++k) row[k] += factor * a[k];
          }
          for (int64_t k = 0; k < inputs; ++k)
            sum.data<float>()[is_transposed ? k * outputs + i : i * inputs + k] += row[k];
        }
      });
  return sum;
}

}  // namespace onward::adapters
