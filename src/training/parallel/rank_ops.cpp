#include "training/parallel/rank_ops.h"

namespace onward::training {
namespace {

constexpr std::string_view kHandOver = "onward.HandOver";
constexpr std::string_view kSumOverRanks = "onward.SumOverRanks";

void define_ops(Graph& graph) {
  if (graph.ops()->find(kHandOver) != nullptr) return;
  const auto ops = std::make_shared<OpRegistry>(graph.ops());
  ops->add({.name = std::string(kHandOver),
            .signature = "float -> bool",
            .attributes = {"parameter", "first"},
            .traits = kEffect | kAnyRank,
            .shapes = [](Inference& c) { c.set_shape({0}); }});
  ops->add({.name = std::string(kSumOverRanks),
            .signature = "T:float -> T",
            .traits = kEffect | kDynamic,
            .shapes = [](Inference& c) { c.set_shape(c.shape(0)); }});
  graph.extend_ops(ops);
}

class RankProvider final : public Provider {
 public:
  RankProvider(Buckets& buckets, Job& job) : buckets_(buckets), job_(job) {}

  std::string_view name() const override { return "Ranks"; }
  std::shared_ptr<Device> device() const override { return buckets_.device(); }
  ProviderFeatures features() const override { return {.takes_parts = false, .is_internal = true}; }
  bool claims(const Node& node) const override {
    return node.is(kHandOver) || node.is(kSumOverRanks);
  }

  Kernel kernel(const Node& node) const override {
    if (node.is(kSumOverRanks))
      return {.run_dynamic = [this](const DynamicCall& call) { return sum(call); }};
    return {[this](Setup& s) { return put(s); }};
  }

 private:
  std::vector<Datum> sum(const DynamicCall& call) const {
    const Tensor total = call.tensor(0).clone();
    job_.wait(job_.world().all_reduce(total), "the norms");
    return {total};
  }

  Launch put(const Setup& s) const {
    const int64_t parameter = s.node.integer("parameter");
    const int64_t first = s.node.integer("first");
    const Tensor target = buckets_.view(parameter);
    require(s.dtype() == target.dtype() && first + s.size() <= target.size(),
            "expected at most {} numbers of type {}, got {} of type {}", target.size() - first,
            target.dtype(), s.size(), s.dtype());
    return [=, this, bytes = s.size() * size_of(s.dtype())](const Call& call) {
      buckets_.put(parameter, first, call, bytes);
    };
  }

  Buckets& buckets_;
  Job& job_;
};

}  // namespace

void hand_over(Expr value, size_t parameter, int64_t first) {
  define_ops(value.builder().graph());
  value.then(kHandOver, {{"parameter", parameter}, {"first", first}});
}

Expr sum_over_ranks(Expr x) {
  define_ops(x.builder().graph());
  return x.then(kSumOverRanks);
}

SessionConfig with_rank_ops(SessionConfig config, Buckets& buckets, Job& job) {
  config.providers.insert(config.providers.end() - 1, std::make_shared<RankProvider>(buckets, job));
  return config;
}

}  // namespace onward::training
