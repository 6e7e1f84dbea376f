// Mixtures of experts.
#pragma once

#include "base/function_ref.h"
#include "graph/builder.h"

namespace onward::ops {

constexpr const char* kMoE = "com.microsoft.MoE";
constexpr const char* kQuantizedMoE = "com.microsoft.QMoE";

/// The layers of an expert have onnxruntime's numbers: the first and third feed the second.
enum class ExpertLayer : uint8_t { kFirst, kSecond, kThird };

/// Takes x, as [tokens, 1 or k, depth], and the choices, as [tokens, k]. Returns each chosen
/// expert's layer of it, bias included, or null if there is no such layer.
using ApplyExperts = FunctionRef<Value*(ExpertLayer, Expr x, Expr choices)>;

/// Adds each chosen expert's row of the biases, unless those are null.
Expr with_expert_bias(Expr y, Value* bias, Expr choices);

/// A Mixture says how tokens are routed, and what lies between an expert's layers.
struct Mixture {
  enum class Activation : uint8_t { kRelu, kGelu, kSilu, kIdentity, kSwiGlu, kGeGlu };
  /// Says where the first layer's result has the factors that its gates multiply.
  enum class Fusion : uint8_t { kNone, kInterleaved, kHalves };

  int64_t k;
  /// Says whether the weights of a token's experts add up to 1.
  bool normalizes;
  Activation activation = Activation::kSwiGlu;
  Fusion fusion = Fusion::kHalves;
  /// SwiGLU is gate * sigmoid(alpha * gate) * (factor + beta), after both are clipped to the limit.
  double alpha = 1;
  double beta = 0;
  std::optional<double> limit = {};

  /// x is in float32, and the router's logits are [tokens, experts].
  Expr apply(Expr x, Expr logits, ApplyExperts experts) const;
};

}  // namespace onward::ops
