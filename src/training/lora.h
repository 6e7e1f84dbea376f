// The LoRA adapter that a trainer adds to its model.
#pragma once

#include "adapters/adapter.h"
#include "base/numbers/random.h"
#include "onnx/messages.h"
#include "training/weights.h"

namespace onward::training {

class Lora {
 public:
  /// Chooses among the products of an imported model, except for those of the `head`. The first
  /// values of its weights go into `initial`, along with any others that a saved adapter has.
  Lora(const Settings& settings, std::vector<adapters::Product> products, const Strings& head,
       RandomStream random, Tensors& initial);

  /// Each module has two.
  const std::vector<Weight>& weights() const { return weights_; }

  /// Adds it to another import of the model, which has its weights as inputs.
  void attach(Model& model, const std::vector<adapters::Product>& products) const;

  /// Returns it with these weights. All others among them are saved whole.
  adapters::Adapter with(Tensors weights) const;
  /// Adds it to the model's matrices. Those that are quantized, or that other nodes read too, would
  /// not give the same result that way, so their products get nodes for it instead.
  void merge_into(onnx::GraphMessage& graph, const Tensors& weights, int threads) const;

 private:
  /// A Site is a product with some adapted modules, by the names that the file has.
  struct Site {
    std::string input;
    std::string output;
    DType dtype;
    int64_t outputs;
    Strings weights;
    bool is_transposed;
    bool can_merge;
    std::vector<adapters::Module> modules = {};
    /// Holds the number of each module's matrix among the weights.
    std::vector<size_t> matrices = {};
  };

  void add_site(const adapters::Product& product, const adapters::Adapter& adapter);
  adapters::LowRank change_of(const adapters::Module& module, const Tensors& weights) const;
  Expr adapted(const Model& model, const Site& site, Expr x) const;
  bool merge_site(onnx::GraphMessage& graph, const Site& site, const Tensors& weights,
                  int threads) const;

  /// It has the scales and the settings, but no tensors.
  adapters::Adapter adapter_;
  std::vector<Site> sites_;
  std::vector<Weight> weights_;
};

}  // namespace onward::training
