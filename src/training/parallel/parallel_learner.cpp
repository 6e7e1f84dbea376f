#include "training/parallel/parallel_learner.h"

#include <cstring>

#include "runtime/feeds.h"
#include "training/parallel/cuts.h"
#include "training/parallel/rank_ops.h"
#include "training/parallel/schedule.h"
#include "training/parallel/spread_state.h"
#include "training/parallel/update.h"

namespace onward::training {
namespace {

/// A BatchSummary is what a rank tells the others of its batch. The counter's results follow it.
struct BatchSummary {
  double rows = 0;
  double loss_scale = 1;
  uint64_t hash = 0;
};

/// A Round is a replica's batch, ready to run.
struct Round {
  std::vector<MicroBatch> batches;
  // These are of all replicas.
  double rows = 0;
  std::vector<double> totals = {};
};

/// A Division says how the model is cut and dealt out. What fails here fails on all ranks.
struct Division {
  std::vector<Strings> cuts;
  std::optional<Stages> stages;
  std::optional<Layout> layout;

  Division(const Recipe& recipe, Job& job) : cuts(recipe.settings.parallel.value().cuts) {
    const int count = recipe.settings.parallel.value().stages;
    require(
        job.size() % count == 0,
        "a pipeline of {} stages needs a multiple of that many ranks, but there are {}; start it "
        "with: mpiexec -n {} ...",
        count, job.size(), count);
    job.exchange_results([&] {
      if (cuts.empty()) cuts = choose_cuts(recipe, count);
      layout.emplace(recipe, stages.emplace(recipe, Mode::kTraining, cuts), cuts, job.size());
      return std::string();
    });
  }
};

class ParallelLearner final : public Learner {
 public:
  ParallelLearner(const Recipe& recipe, Tensors initial, Job& job, Division plan)
      : recipe_(recipe),
        job_(job),
        cuts_(std::move(plan.cuts)),
        inputs_(plan.stages.value().inputs()),
        statistics_(plan.stages.value().statistics()),
        layout_(std::move(plan.layout.value())),
        buckets_(layout_, job, recipe),
        spread_(job, layout_, buckets_, state_) {
    job.exchange_results([&] {
      const SessionConfig config = with_rank_ops(recipe.config, buckets_, job);
      training_ = training_steps(*plan.stages, layout_, job.rank(), recipe.settings, config);
      update_.emplace(layout_, buckets_, job.rank(), recipe.settings, config, state_);
      if (auto& counter = plan.stages->counter())
        counter_ =
            std::move(*counter).compile({.providers = {config.providers.back()}, .threads = 1});
      return std::string();
    });
    job.carry_out([&] {
      for (const Weight& weight : recipe.model.weights()) {
        const auto own = initial.extract(weight.name);
        spread_.set({&weight}, &own.mapped());
        own.mapped().release_pages();
      }
    });
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Weight>& parameters() const override { return layout_.parameters(); }

  std::vector<Datum> train(Batch batch, const Controls& given, const Feed& optimizer,
                           const RunOptions& options) override {
    const Round round = meet(batch, given.loss_scale, true);
    std::vector<Datum> results;
    are_gradients_invalid_ = true;
    job_.carry_out([&] {
      const Tensor sums = run(training_, round, given, options, results);
      const bool is_finite = std::isfinite(sums.data<double>()[0]);
      double norm = 0;
      if (given.ends_step != 0) {
        buckets_.finish_sums();
        Controls controls = given;
        controls.ends_step = is_finite ? 1 : 0;
        norm = update_->run(controls, optimizer, uninterrupted(options));
      }
      if (is_finite && std::isfinite(norm)) update_statistics(sums.data<double>() + 1);
      results.emplace_back(Tensor::scalar(norm));
      are_gradients_invalid_ = !is_finite && !recipe_.settings.is_mixed();
    });
    return results;
  }

  bool take_gradients_invalid() override { return std::exchange(are_gradients_invalid_, false); }

  std::vector<Datum> evaluate(Batch batch, const RunOptions& options) override {
    const Round round = meet(batch, 1, true);
    std::vector<Datum> results;
    job_.carry_out(
        [&] { run(steps_of(Mode::kEvaluation, evaluation_), round, {}, options, results); });
    return results;
  }

  std::vector<Datum> predict(Batch batch, const RunOptions& options) override {
    const bool is_alone = layout_.stages() == 1;
    Round round = is_alone ? Round{split(batch)} : meet(batch, 1, false);
    if (round.batches.empty()) round.batches.push_back({{batch.begin(), batch.end()}, 0});
    std::vector<Datum> results;
    const auto work = [&] {
      Schedule schedule(context(), steps_of(Mode::kPrediction, prediction_), round.batches,
                        std::vector<Controls>(round.batches.size()),
                        is_alone ? options : uninterrupted(options));
      schedule.run();
      results = outputs_of(schedule, round, 0);
    };
    is_alone ? work() : job_.carry_out(work);
    return results;
  }

  Tensors gradients(Batch batch, double loss_scale, const RunOptions& options) override {
    const Round round = meet(batch, loss_scale, true);
    Tensors named;
    job_.carry_out([&] {
      std::vector<std::pair<Tensor, Tensor>> saved;
      for (size_t i = 0; recipe_.settings.accumulation_steps > 1 && i < parameters().size(); ++i) {
        if (layout_.holds(job_.rank(), parameters()[i]))
          saved.emplace_back(buckets_.view(i), buckets_.view(i).copy_to(host_device()));
      }
      const auto restore = [&] {
        for (const auto& [view, copy] : saved) view.copy_from(copy);
      };
      try {
        std::vector<Datum> unused;
        run(training_, round, {.loss_scale = loss_scale, .ends_step = 0}, options, unused);
      } catch (...) {
        restore();
        throw;
      }
      for (const Weight& weight : parameters()) {
        const Tensor sum = spread_.get({&weight, std::string(kAccumulated)}).cast(DType::kFloat64);
        for (double& each : sum.span<double>()) each /= loss_scale;
        named[weight.name] = sum.cast(weight.dtype());
      }
      restore();
    });
    return named;
  }

  Tensor get(const Entry& entry) const override { return spread_.get(entry); }
  void set(const Entry& entry, const Tensor* given) override { spread_.set(entry, given); }
  size_t held_bytes(const Entry& entry) const override { return spread_.held_bytes(entry); }
  std::vector<Strings> cuts() const override { return cuts_; }

  void add_figures(Figures& figures) const override {
    figures["idle_share"] = idle_share_;
    figures["micro_batches_held"] = static_cast<double>(most_held_);
  }

 private:
  Schedule::Context context() { return {job_, layout_, buckets_, state_}; }

  std::vector<MicroBatch> split(Batch batch) const {
    return split_batch(batch, inputs_, recipe_.settings.parallel.value().micro_batches);
  }

  /// A rank that stopped within a step would break the job.
  RunOptions uninterrupted(RunOptions options) const {
    if (job_.size() > 1) options.poll = {};
    return options;
  }

  const StageSteps& steps_of(Mode mode, StageSteps& steps) const {
    const DType precision =
        mode == Mode::kPrediction ? DType::kFloat32 : recipe_.settings.precision;
    if (!steps.forward)
      steps = forward_steps(Stages(recipe_, mode, cuts_), job_.rank(), recipe_.config, precision);
    return steps;
  }

  /// A batch that does not fit the model's inputs is an error on all ranks.
  Round meet(Batch batch, double loss_scale, bool has_loss) {
    Round round;
    const Strings texts = job_.exchange_results([&] {
      round.batches = split(batch);
      BatchSummary own = {.loss_scale = loss_scale,
                          .hash = layout_.stages() > 1 ? hash_of(batch) : 0};
      std::vector<double> counts(counter_ && has_loss ? counter_->outputs().size() : 0);
      for (const MicroBatch& part : round.batches) {
        for (const auto& [name, value] : part.feeds)
          check_feed(*std::ranges::find(inputs_, name, &Port::name), value);
        own.rows += static_cast<double>(part.rows);
        if (counts.empty()) continue;
        for (auto count = counts.begin();
             const Datum& result : run_step(*counter_, part.feeds, {}, {}, state_))
          *count++ += result.tensor().to_double();
      }
      round.totals.resize(counts.size());
      return std::string(reinterpret_cast<const char*>(&own), sizeof own)
          .append(reinterpret_cast<const char*>(counts.data()), counts.size() * sizeof(double));
    });
    std::vector<BatchSummary> all(texts.size());
    for (int rank = 0; rank < job_.size(); ++rank) {
      std::memcpy(&all[rank], texts[rank].data(), sizeof(BatchSummary));
      const int first = rank - rank % layout_.stages();
      require(
          all[rank].hash == all[first].hash,
          "ranks {} and {} are stages of one pipeline, but have different batches; split the data "
          "by replica, not by rank",
          first, rank);
      require(all[rank].loss_scale == all[0].loss_scale,
              "ranks 0 and {} have the loss scales {} and {}; give all the same", rank,
              all[0].loss_scale, all[rank].loss_scale);
      if (rank != first) continue;
      round.rows += all[rank].rows;
      for (size_t i = 0; i < round.totals.size(); ++i) {
        double count = 0;
        std::memcpy(&count, &texts[rank][sizeof(BatchSummary) + i * sizeof count], sizeof count);
        round.totals[i] += count;
      }
    }
    require(round.rows > 0 || !has_loss, "the batch has no rows; give some rank an example");
    return round;
  }

  std::vector<Controls> controls_of(const Round& round, const Controls& batch) const {
    std::vector<Controls> all(round.batches.size(), batch);
    for (size_t i = 0; i < all.size(); ++i) {
      if (i > 0) all[i].starts_step = 0;
      if (i + 1 < all.size()) all[i].ends_step = 0;
      all[i].row_share = share_of(round, i);
      all[i].totals = round.totals;
    }
    return all;
  }

  static double share_of(const Round& round, size_t index) {
    return static_cast<double>(round.batches[index].rows) / round.rows;
  }

  /// Returns the results from `first` on.
  std::vector<Datum> outputs_of(Schedule& schedule, const Round& round, size_t first) const {
    std::vector<Datum> outputs;
    for (size_t i = first; is_last() && i < schedule.results().size(); ++i)
      outputs.push_back(join_parts(schedule.results()[i], round.batches));
    return schedule.spread(std::move(outputs));
  }

  bool is_last() const { return (job_.rank() + 1) % layout_.stages() == 0; }

  /// Gives the loss and the extra outputs in `results`. Returns the loss and then all moments, of
  /// the whole batch.
  Tensor run(const StageSteps& steps, const Round& round, const Controls& controls,
             const RunOptions& options, std::vector<Datum>& results) {
    const auto start = Profile::Clock::now();
    if (steps.trains && round.batches.empty() && controls.starts_step != 0) buckets_.clear();
    Schedule schedule(context(), steps, round.batches, controls_of(round, controls),
                      uninterrupted(options));
    schedule.run();

    Ints starts = {1};
    for (size_t i = 0; steps.trains && i < statistics_.size(); ++i)
      starts.push_back(starts.back() + product(statistic(i).shape));
    Tensor total = Tensor::zeros(DType::kFloat64, {starts.back()});
    double* sums = total.data<double>();
    for (size_t k = 0; k < round.batches.size(); ++k) {
      if (is_last()) sums[0] += schedule.results()[0][k].tensor().to_double();
      for (size_t i = 0; i < steps.moments.size(); ++i) {
        double* next = sums + starts[steps.moments[i]];
        for (const double x : schedule.moments()[i][k].tensor().to_doubles())
          *next++ += x * share_of(round, k);
      }
    }
    job_.wait(job_.world().all_reduce(total), "the loss");
    if (steps.trains) {
      const std::chrono::duration<double> span = Profile::Clock::now() - start;
      idle_share_ = 1 - schedule.busy_time() / span;
      most_held_ = schedule.most_held();
    }

    const size_t extras = recipe_.settings.extra_outputs.size();
    results = extras > 0 && !round.batches.empty() ? outputs_of(schedule, round, 1)
                                                   : std::vector<Datum>(extras);
    results.insert(results.begin(), Tensor::scalar(sums[0]));
    return total;
  }

  const Weight& statistic(size_t moment) const {
    return *std::ranges::find(recipe_.model.weights(), statistics_[moment], &Weight::name);
  }

  void update_statistics(const double* moments) {
    for (size_t i = 0; i < statistics_.size(); moments += product(statistic(i++).shape)) {
      const Weight& weight = statistic(i);
      if (!layout_.holds(job_.rank(), weight)) continue;
      state_.get(weight.name)
          .copy_from(Tensor::borrow(DType::kFloat64, weight.shape, moments).cast(weight.dtype()));
    }
  }

  Recipe recipe_;
  Job& job_;
  std::vector<Strings> cuts_;
  std::vector<Port> inputs_;
  Strings statistics_;
  Layout layout_;
  Buckets buckets_;
  State state_;
  SpreadState spread_;
  /// It is null if the loss needs no totals.
  std::unique_ptr<Session> counter_;
  StageSteps training_;
  std::optional<Update> update_;
  // Each of these is made when it is first needed.
  StageSteps evaluation_;
  StageSteps prediction_;

  bool are_gradients_invalid_ = false;
  double idle_share_ = 0;
  size_t most_held_ = 0;
};

}  // namespace

std::unique_ptr<Learner> parallel_learner(const Recipe& recipe, Tensors initial, Job& job) {
  const ParallelSettings& settings = recipe.settings.parallel.value();
  if (job.size() == 1 && settings.stages == 1 && settings.micro_batches == 1)
    return local_learner(recipe, std::move(initial));
  return std::make_unique<ParallelLearner>(recipe, std::move(initial), job, Division(recipe, job));
}

}  // namespace onward::training
