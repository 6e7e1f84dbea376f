#include "generation/model/adapters.h"

#include "adapters/adapter.h"
#include "base/system/path.h"
#include "generation/model/step_layout.h"
#include "graph/ports.h"
#include "passes/passes.h"

namespace onward::generation {
namespace {

using adapters::Adapter;
using adapters::LowRank;
using adapters::Module;
using adapters::Product;

std::vector<Product> products_of(Model& decoder) {
  return adapters::find_products(*decoder.graph, true, [](const Value&) { return false; });
}

Adapter read_fitted(const std::filesystem::path& path, const std::vector<Product>& products) {
  Adapter adapter = adapters::read_adapter(path);
  const auto fit = [&] {
    if (!adapter.weights.empty()) {
      fail(ErrorCode::kNotImplemented,
           "it also replaces the weight '{}'; merge it, with the Trainer's export or with PEFT",
           adapter.weights.begin()->first);
    }
    return adapters::fit_to(std::move(adapter), products);
  };
  return with_context(fit, [&] { return text("cannot use the adapter '{}'", to_utf8(path)); });
}

std::vector<std::pair<Module, LowRank>> changes_of(const Adapter& adapter, const Product& product) {
  std::vector<std::pair<Module, LowRank>> changes;
  for (const Module& module : product.modules) {
    if (const auto found = adapter.modules.find(module.name); found != adapter.modules.end())
      changes.emplace_back(module, found->second);
  }
  return changes;
}

}  // namespace

void attach_adapters(Model& decoder, const Config& config) {
  if (config.adapters.empty()) return;
  Graph& graph = *decoder.graph;
  inline_known_branches(graph);
  const std::vector<Product> products = products_of(decoder);
  std::vector<Adapter> all;
  for (const auto& [name, path] : config.adapters) all.push_back(read_fitted(path, products));
  Value* chosen = add_input(decoder, {kAdaptersInput, {DType::kInt64}, {{{}, 1}}});
  for (const Product& product : products) {
    std::vector<std::pair<Module, LowRank>> changes;
    Ints owners;
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      for (const auto& change : changes_of(all[i], product))
        owners.insert(owners.end(), changes.emplace_back(change).second.rank(), i + 1);
    }
    if (changes.empty()) continue;
    const LowRank factors = adapters::stack(changes, product.outputs());
    adapters::add_to_result(graph, product, [&](Expr x) {
      Builder& b = x.builder();
      const auto times = [&](Expr rows, const Tensor& matrix) {
        return rows.with("MatMul", b.constant(matrix).transpose({1, 0}));
      };
      const Expr terms = times(x, factors.a);
      const Expr is_own = b(chosen).with("Equal", b.ints(owners));
      const Expr own = b.where(is_own, terms.reshape({-1, factors.rank()}), x.like(0));
      return times(own.reshape_to(terms.dims()), factors.b);
    });
  }
}

void merge_adapter(const Config& config, WeightFiles& weights, int threads) {
  if (config.adapters.empty()) return;
  require(config.adapters.size() == 1, "only one adapter can be merged into a model");
  Model decoder = config.family->build(config.files.decoder, weights, {GraphStyle::Target::kCpu});
  const std::vector<Product> products = products_of(decoder);
  const Adapter adapter = read_fitted(config.adapters[0].second, products);
  for (const Product& product : products) {
    for (size_t i = 0; i < product.modules.size(); ++i) {
      const auto change = adapter.modules.find(product.modules[i].name);
      if (change == adapter.modules.end()) continue;
      const Value& weight = *product.weights.at(i);
      // A head that was tied to the embeddings no longer is.
      weights.replace(
          product.is_last ? "lm_head.weight" : weight.name,
          adapters::merge(*weight.constant(), product.is_transposed, change->second, threads));
    }
  }
}

}  // namespace onward::generation
