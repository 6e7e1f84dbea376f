// What an operator means. How it is computed is each provider's business.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/attribute.h"
#include "graph/signature.h"

namespace onward {

class Builder;
class Inference;
class Node;
class Value;
using Values = std::vector<Value*>;

enum Trait : uint16_t {
  /// Each output element depends on the matching, broadcast elements of the inputs alone.
  kElementwise = 1 << 0,
  kCommutative = 1 << 1,
  /// The output is the first input's bytes under another shape.
  kView = 1 << 2,
  /// Reads its input's shape, not its contents.
  kReadsShape = 1 << 3,
  /// The outputs' shapes are known only once it has run, or it handles values other than tensors.
  kDynamic = 1 << 4,
  /// It is random, or acts on the world: never folded, merged or dropped.
  kEffect = 1 << 5,
  /// Its `shapes` function copes with inputs of unknown rank.
  kAnyRank = 1 << 6,
  /// It is replaced by its decomposition as soon as it is built, so it needs no other function,
  /// and no provider ever sees it. The decomposition sees no facts about the node's outputs.
  /// If it asks for the shape of an input whose rank is unknown, the node is *deferred*: it stays
  /// until a pass learns that rank, or else the runtime expands it once it has the inputs.
  kMacro = 1 << 7,
  /// It accepts attributes that it does not list.
  kAnyAttributes = 1 << 8,
};

/// An OpDef is an operator, in the terms of the newest opset. The importer upgrades older nodes.
struct OpDef {
  /// Outside ONNX's default domain the name has a prefix, as in "ai.onnx.ml.ZipMap" and
  /// "onward.ScaledAttention".
  std::string name;
  /// This is the first opset in which a node means what it does in the IR.
  int since = 1;
  Signature signature;
  /// Lists all the attributes that it accepts, with their defaults.
  Attributes attributes = {};
  unsigned traits = 0;

  /// For an operator with subgraphs, this says what it passes to them. It neither sees nor lists
  /// the captures.
  std::function<std::vector<Facts>(const Inference&)> subgraph_inputs = {};
  /// Sets the output types that the signature cannot.
  std::function<void(Inference&)> types = {};
  /// Sets the output shapes, and throws if the inputs' shapes or the attributes are wrong. It sees
  /// symbolic shapes when a model loads and concrete ones before each kernel is prepared, so
  /// kernels may rely on its checks.
  std::function<void(Inference&)> shapes = {};
  /// Sets the output's symbolic contents. It is called only if it is a short integer vector or
  /// scalar.
  std::function<void(Inference&)> elements = {};
  /// Counts the multiplications and additions for concrete shapes. Profiles use it.
  std::function<double(const Inference&)> flops = {};
  /// For a composite operator, this builds the same result from simpler ones. It is what runs where
  /// no provider has a kernel, and what a kernel is tested against. It returns nothing if this node
  /// is already as simple as can be.
  std::function<Values(Builder&, const Node&)> decompose = {};

  bool is(unsigned trait) const { return (traits & trait) != 0; }
  /// Returns whether the operator is Onward's own, which no file may name.
  bool is_private() const { return name.starts_with("onward."); }
  /// Returns an empty string for ONNX's default domain.
  std::string_view domain() const;
  std::string_view short_name() const;
};

/// Operators by name. One registry can extend another, as a session's does the standard one.
class OpRegistry {
 public:
  explicit OpRegistry(std::shared_ptr<const OpRegistry> base = nullptr) : base_(std::move(base)) {}

  void add(OpDef op);
  /// Returns null if there is none.
  const OpDef* find(std::string_view name) const;
  const OpDef& get(std::string_view name) const;
  /// Lists all operators, including those of the base registry.
  std::vector<const OpDef*> list() const;

 private:
  std::shared_ptr<const OpRegistry> base_;
  std::map<std::string, OpDef, std::less<>> ops_;
};

}  // namespace onward
