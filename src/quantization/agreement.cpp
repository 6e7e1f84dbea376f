#include "quantization/agreement.h"

#include <cmath>
#include <numeric>
#include <set>

#include "base/system/thread_pool.h"
#include "passes/queries.h"

namespace onward::quantization {
namespace {

/// Models mark what is masked with an infinity, or with a number near the largest.
bool is_mask(float x) { return std::abs(x) > 1e30F; }

/// Returns the values that vary with the layers' weights.
std::unordered_set<const Value*> after_weights(const Graph& graph) {
  Values sources;
  for (const Node& node : graph.nodes()) {
    const auto is_matrix = [](const Value* x) {
      return x != nullptr && x->constant() != nullptr && x->rank() >= 2 && is_float(x->dtype());
    };
    if (!node.subgraphs.empty() || std::ranges::any_of(node.inputs(), is_matrix))
      sources.insert(sources.end(), node.outputs().begin(), node.outputs().end());
  }
  return dependents(graph, sources);
}

/// Returns the values whose contents or order follow from a choice among the layers' results.
std::unordered_set<const Value*> after_choices(const Graph& graph,
                                               const std::unordered_set<const Value*>& varying) {
  Values choices;
  for (const Node& node : graph.nodes()) {
    if (!is_one_of(node, {"NonMaxSuppression", "NonZero", "Compress", "TopK", "ArgMax", "ArgMin"}))
      continue;
    if (varying.contains(node.output()))
      choices.insert(choices.end(), node.outputs().begin(), node.outputs().end());
  }
  // A choice that leads to further layers, as a router's does, must not hide those from the check.
  std::erase_if(choices, [&](Value* choice) {
    return std::ranges::any_of(dependents(graph, {choice}), [](const Value* value) {
      return value->producer() != nullptr && is_one_of(*value->producer(), {"MatMul", "Conv"});
    });
  });
  return dependents(graph, choices);
}

struct RowTotals {
  double squared_error = 0;
  double products = 0;
  double expected_squares = 0;
  double actual_squares = 0;
  double divergence = 0;
  double count = 0;
  double same_top = 0;
  double rows = 0;

  RowTotals operator+(const RowTotals& x) const {
    return {squared_error + x.squared_error,
            products + x.products,
            expected_squares + x.expected_squares,
            actual_squares + x.actual_squares,
            divergence + x.divergence,
            count + x.count,
            same_top + x.same_top,
            rows + x.rows};
  }
};

/// Takes two rows of logits, with the largest number of each.
double kl_divergence(std::span<const float> p, std::span<const float> q, float p_top, float q_top) {
  double p_sum = 0;
  double q_sum = 0;
  double weighted = 0;
  for (size_t i = 0; i < p.size(); ++i) {
    const float odds = std::exp(p[i] - p_top);
    p_sum += odds;
    q_sum += std::exp(q[i] - q_top);
    if (odds > 0) weighted += odds * ((p[i] - p_top) - (q[i] - q_top));
  }
  return weighted / p_sum + std::log(q_sum / p_sum);
}

RowTotals compare_rows(std::span<const float> expected, std::span<const float> actual,
                       bool are_logits) {
  RowTotals totals = {.rows = 1};
  for (size_t i = 0; i < expected.size(); ++i) {
    const double a = expected[i];
    const double b = actual[i];
    if (is_mask(expected[i]) && is_mask(actual[i]) && (a < 0) == (b < 0)) continue;
    totals.squared_error += (a - b) * (a - b);
    totals.products += a * b;
    totals.expected_squares += a * a;
    totals.actual_squares += b * b;
    ++totals.count;
  }
  const auto top = std::ranges::max_element(expected);
  const auto own_top = std::ranges::max_element(actual);
  totals.same_top = top - expected.begin() == own_top - actual.begin() ? 1 : 0;
  if (are_logits) totals.divergence = kl_divergence(expected, actual, *top, *own_top);
  return totals;
}

RowTotals compare_tensors(const Tensor& expected, const Tensor& actual, const Job& job) {
  if (expected.shape() != actual.shape()) return {NAN, NAN, 1, 1, NAN, 1, 0, 1};
  if (expected.size() == 0) return {};
  const int64_t width = expected.rank() > 0 ? expected.shape().back() : 1;
  const int64_t rows = expected.size() / width;
  const int64_t tasks = std::min<int64_t>(rows, 64);
  std::vector<RowTotals> parts(tasks);
  Team(job.session.threads)
      .for_each(tasks, 8.0 * static_cast<double>(expected.size()), [&](int64_t task, int) {
        for (int64_t row = rows * task / tasks; row < rows * (task + 1) / tasks; ++row) {
          parts[task] =
              parts[task] + compare_rows(expected.span<float>().subspan(row * width, width),
                                         actual.span<float>().subspan(row * width, width),
                                         job.is_language_model());
        }
      });
  return std::accumulate(parts.begin(), parts.end(), RowTotals{});
}

double example_loss(const RowTotals& totals, double variance, const Job& job) {
  if (totals.squared_error == 0) return 0;
  const double loss = job.is_language_model() ? std::max(totals.divergence / totals.rows, 0.0)
                                              : totals.squared_error / totals.count / variance;
  return loss < loss_of(job, kBrokenError) ? loss : loss_of(job, kBrokenError);
}

struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;

  Moments operator+(const Moments& x) const {
    return {count + x.count, sum + x.sum, squares + x.squares};
  }
  /// Numbers that hardly vary are judged by their size instead.
  double variance() const {
    constexpr double kLeastShare = 1e-4;
    if (count <= 1) return squares;
    return std::max(squares / count - std::pow(sum / count, 2), kLeastShare * squares / count);
  }
};

/// Each example is judged by its own spread, so that a few with large numbers hide nothing of the
/// rest. One that is nearly flat, such as an empty mask, is judged by a share of the median's.
std::vector<double> variances_to_judge_by(const std::vector<Moments>& examples) {
  constexpr double kLeastNumbers = 8;
  constexpr double kShareOfMedian = 1.0 / 16;
  const Moments all = std::accumulate(examples.begin(), examples.end(), Moments{});
  std::vector<double> variances;
  variances.reserve(examples.size());
  for (const Moments& own : examples)
    variances.push_back((own.count < kLeastNumbers ? all : own).variance());
  std::vector<double> sorted = variances;
  std::ranges::sort(sorted);
  const double median = sorted[sorted.size() / 2];
  for (double& variance : variances)
    variance = std::max(variance, kShareOfMedian * (median > 0 ? median : all.variance()));
  return variances;
}

double cosine_of(const RowTotals& totals) {
  if (totals.squared_error == 0) return 1;
  const double cosine =
      totals.products / std::sqrt(totals.expected_squares * totals.actual_squares);
  return std::isfinite(cosine) ? cosine : 0;
}

}  // namespace

Values values_to_judge(const Model& model, const Job& job) {
  const Graph& graph = *model.graph;
  if (job.is_language_model()) {
    const auto port = std::ranges::find(model.outputs, job.logits, &Port::name);
    require(port != model.outputs.end(), "the model has no output '{}'", job.logits);
    return {graph.outputs()[port - model.outputs.begin()]};
  }
  const auto varying = after_weights(graph);
  const auto chosen = after_choices(graph, varying);
  Values judged;
  std::set<const Value*> seen = {nullptr};
  for (Values open(graph.outputs().rbegin(), graph.outputs().rend()); !open.empty();) {
    Value* value = open.back();
    open.pop_back();
    if (!seen.insert(value).second || !varying.contains(value)) continue;
    const Node& node = *value->producer();
    const bool is_real = value->facts.type.is_tensor() && !value->facts.type.optional &&
                         is_float(value->dtype()) && !chosen.contains(value);
    if (is_real && !node.is("Concat")) {
      judged.push_back(value);
    } else {
      open.insert(open.end(), node.inputs().rbegin(), node.inputs().rend());
    }
  }
  return judged;
}

Judge::Judge(const Runner& original, const Job& job) : job_(&job), expected_(job.scratch) {
  std::vector<std::vector<Moments>> moments;
  for (size_t i = 0; i < job.held_out; ++i) {
    job.report("Running the original", i, job.held_out);
    const Example example = job.example(i);
    const std::vector<Tensor> outputs = original(example);
    moments.resize(outputs.size());
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Tensor numbers = outputs[k].cast(DType::kFloat32);
      expected_.add(numbers);
      Moments own;
      for (const float x : numbers.span<float>()) {
        if (!is_mask(x)) own = own + Moments{1, x, double{x} * x};
      }
      require(!std::isnan(own.sum), "the original model gives a NaN for {}; mend or remove that",
              example.name);
      moments[k].push_back(own);
    }
  }
  for (const std::vector<Moments>& each : moments)
    variances_.push_back(variances_to_judge_by(each));
}

Agreement Judge::operator()(const Ints& examples,
                            FunctionRef<std::vector<Tensor>(size_t)> outputs) {
  const size_t values = variances_.size();
  std::vector<std::vector<RowTotals>> totals(values);
  for (size_t i = 0; i < examples.size(); ++i) {
    const std::vector<Tensor> actual = outputs(i);
    for (size_t k = 0; k < values; ++k) {
      totals[k].push_back(compare_tensors(expected_.read(examples[i] * values + k),
                                          actual[k].cast(DType::kFloat32), *job_));
    }
  }
  Agreement worst;
  for (size_t k = 0; k < values; ++k) {
    const RowTotals all = std::accumulate(totals[k].begin(), totals[k].end(), RowTotals{});
    Agreement own = {0, 0, 1, all.rows > 0 ? all.same_top / all.rows : 1, k};
    for (size_t i = 0; i < examples.size(); ++i) {
      const RowTotals& each = totals[k][i];
      const double loss = example_loss(each, variances_[k][examples[i]], *job_);
      // Each token counts alike in a KL divergence, and otherwise each example does.
      const double share = 1 / static_cast<double>(examples.size());
      own.loss += loss * (job_->is_language_model() ? each.rows / all.rows : share);
      own.losses.push_back(loss);
      own.cosine += cosine_of(each) * share;
      own.least_cosine = std::min(own.least_cosine, cosine_of(each));
    }
    own.error = job_->is_language_model() ? own.loss : std::sqrt(own.loss);
    if (k == 0 || own.error > worst.error) worst = std::move(own);
  }
  return worst;
}

}  // namespace onward::quantization
