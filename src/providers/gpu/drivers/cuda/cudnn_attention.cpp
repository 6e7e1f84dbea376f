// Attention and its gradient, as the graphs that cuDNN's flash attention engines recognise. They
// match the operations one by one, so none may be left out or moved.

#include "providers/gpu/drivers/cuda/cudnn_graph.h"
#include "providers/gpu/drivers/cuda/routines.h"

namespace onward::gpu::cuda {
namespace {

/// Earlier versions have faults in attention that NVIDIA's own front end works around.
constexpr size_t kFirstSoundCudnn = 9'16'00;

/// Says why cuDNN cannot take it, or is null.
const char* known_attention_lack(const Api& api, const Attention& a) {
  if (api.cudnnGetVersion() < kFirstSoundCudnn) return "attention needs cuDNN 9.16 or later";
  if (size_of(a.dtype) != 2) return "cuDNN's attention is for 16-bit floats";
  for (const Strided* x : {&a.q, &a.k, &a.v, &a.y}) {
    if (x->sizes[3] % 8 != 0 || x->sizes[3] > (a.is_gradient ? 128 : 256))
      return "cuDNN needs heads of a multiple of 8 numbers, up to 256, or 128 for a gradient";
    if (x->strides[3] != 1) return "cuDNN needs the numbers of a head to lie together";
    const bool may_share = !a.is_gradient && (x == &a.k || x == &a.v);
    if (x->sizes[0] != a.y.sizes[0] || (x->sizes[1] != a.y.sizes[1] && !may_share))
      return "cuDNN does not broadcast Q, K or V";
  }
  if (a.bias && a.bias->sizes[3] != a.k.sizes[2]) return "cuDNN needs a bias for each key";
  return a.k.sizes[2] < 2 ? "cuDNN needs two keys at least" : nullptr;
}

class AttentionGraph {
 public:
  AttentionGraph(DnnGraph& graph, const Attention& a)
      : graph_(graph),
        a_(a),
        scores_({a.y.sizes[0], a.y.sizes[1], a.y.sizes[2], a.k.sizes[2]}),
        rows_({scores_[0], scores_[1], scores_[2], 1}),
        q_(operand(Attention::kQ, a.q)),
        kt_(operand(Attention::kK, transposed(a.k))),
        y_(operand(Attention::kY, a.y)),
        statistics_(graph.operand(Attention::kStatistics, DType::kFloat32, dense(rows_))),
        scale_(graph.scalar(a.scale)) {
    if (a.dropout == 0) return;
    mask_ = operand(Attention::kMask, dense(scores_));
    boost_ = graph.scalar(1 / (1 - a.dropout));
  }

  void add_forward() {
    const Tensor scores = biased_scores();
    const Tensor top = graph_.reduce(dnn::Reduction::kMax, scores);
    const Tensor powers = graph_.apply(kExp, graph_.apply(kSub, scores, &top));
    const Tensor total = graph_.reduce(dnn::Reduction::kSum, powers);
    const Tensor logarithm = graph_.apply(kLog, total);
    graph_.apply(kAdd, top, &logarithm, &statistics_);
    const Tensor weights = graph_.between(dense(scores_), a_.dtype);
    if (mask_) {
      graph_.apply(kMul, masked(graph_.apply(kDiv, powers, &total)), &boost_.value(), &weights);
    } else {
      graph_.apply(kDiv, powers, &total, &weights);
    }
    graph_.matmul(weights, operand(Attention::kV, a_.v), &y_);
  }

  /// Q's gradient comes straight from a product. That selects the engines which store the scores'
  /// gradient; the others add to it atomically, and their notes do not say that results vary.
  void add_gradient() {
    const Tensor dy = operand(Attention::kDy, a_.y);
    const Tensor kept = graph_.scalar(1 - a_.dropout);
    const Tensor expected = graph_.temporary(rows_);
    graph_.apply(kMul, graph_.reduce(dnn::Reduction::kSum, graph_.apply(kMul, dy, &y_)), &kept,
                 &expected);

    const Tensor weights = graph_.apply(kExp, graph_.apply(kSub, biased_scores(), &statistics_));
    const Tensor dv = operand(Attention::kDv, a_.v);
    graph_.matmul(graph_.transpose(boosted(masked(weights)), a_.dtype), dy, &dv);

    const Tensor dweights = masked(graph_.matmul(dy, operand(Attention::kV, transposed(a_.v))));
    const Tensor dlogits = graph_.apply(kMul, graph_.apply(kSub, dweights, &expected), &weights);
    const Tensor dscores = graph_.apply(kMul, boosted(dlogits), &scale_);
    const Tensor dk = operand(Attention::kDk, a_.k);
    graph_.matmul(graph_.transpose(dscores, a_.dtype), q_, &dk);
    const Tensor dq = operand(Attention::kDq, a_.q);
    graph_.matmul(dscores, graph_.transpose(kt_, a_.dtype), &dq);
  }

 private:
  using Tensor = DnnGraph::Tensor;
  using enum dnn::Pointwise;

  Tensor operand(size_t number, Strided layout) {
    return graph_.operand(number, a_.dtype, std::move(layout));
  }

  Tensor biased_scores() {
    Tensor scores = graph_.apply(kMul, graph_.matmul(q_, kt_), &scale_);
    if (!a_.bias) return scores;
    const Tensor bias = operand(Attention::kBias, *a_.bias);
    return graph_.apply(kAdd, scores, &bias);
  }

  Tensor masked(const Tensor& x) { return mask_ ? graph_.apply(kMul, x, &*mask_) : x; }
  Tensor boosted(const Tensor& x) { return boost_ ? graph_.apply(kMul, x, &*boost_) : x; }

  DnnGraph& graph_;
  const Attention& a_;
  Shape scores_;
  Shape rows_;
  Tensor q_;
  Tensor kt_;
  Tensor y_;
  Tensor statistics_;
  Tensor scale_;
  std::optional<Tensor> mask_;
  std::optional<Tensor> boost_;
};

}  // namespace

Offer prepare_attention(const Context& context, Handle cudnn, const Attention& a) {
  if (const char* lack = known_attention_lack(context.api, a)) return Refusal{lack};
  // Our own kernels for a gradient need more room than any engine, so there is no limit.
  DnnGraph graph(context, cudnn, {a.dtype, false, SIZE_MAX});
  AttentionGraph attention(graph, a);
  a.is_gradient ? attention.add_gradient() : attention.add_forward();
  return std::move(graph).offer();
}

}  // namespace onward::gpu::cuda
