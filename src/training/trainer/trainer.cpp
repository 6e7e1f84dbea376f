#include "training/trainer/trainer.h"

#include "base/system/path.h"
#include "training/gradient_model.h"
#include "training/language_model.h"
#include "training/losses.h"
#include "training/parallel/agreement.h"
#include "training/parallel/parallel_learner.h"
#include "training/trainer/turn.h"

#include <bit>

namespace onward::training {
namespace {

/// A session's options may ask for bfloat16 too.
Settings with_precision(Settings settings, const SessionConfig& config) {
  if (!settings.is_mixed() && config.precision == Precision::kBFloat16)
    settings.precision = DType::kBFloat16;
  return settings;
}

Progress first_progress(const Settings& settings) {
  return {.seed = static_cast<int64_t>(next_random_stream().bits(0)[0] >> 1),
          .scale = {settings.loss_scale.initial}};
}

std::optional<Model> load_loss(const LossSettings& loss, const onnx::LoadOptions& options) {
  if (loss.kind != LossSettings::Kind::kGraph) return std::nullopt;
  require(!loss.path.empty() || !loss.bytes.empty(),
          "expected the loss to have the 'path' of its graph");
  Model model = onnx::load_model(
      loss.path.empty() ? onnx::Source(onnx::Bytes{loss.bytes}) : loss.path,
      {.ops = options.ops, .substitutions = options.substitutions, .logger = options.logger});
  expand_gradient_nodes(model);
  model.graph->own_constants();
  for (Port& port : model.inputs) {
    if (port.default_value) port.default_value = port.default_value->owned();
  }
  return model;
}

/// Returns the files that were read, except the model's own.
std::vector<std::filesystem::path> files_read(const Model& model, const LossSettings& loss,
                                              const std::optional<Model>& graph) {
  std::vector<std::filesystem::path> files;
  if (!loss.path.empty()) files.push_back(std::filesystem::absolute(loss.path));
  const auto add_data = [&](const Model& reader) {
    for (const auto& [name, path] : reader.metadata.data_files) files.push_back(utf8_path(path));
  };
  add_data(model);
  if (graph) add_data(*graph);
  return files;
}

void check_gradients(const Settings& settings, const OpRegistry& ops) {
  for (const auto& [name, gradient] : settings.gradients) {
    const OpDef* op = ops.find(name);
    require(op != nullptr && !op->is_private(),
            "there is a gradient for {}, but no such operator; register it", name);
    require(!op->is(kMacro),
            "{} is always differentiated through its parts; rewrite it to an operator of your own",
            name);
    require(ops.find(gradient) != nullptr && ops.get(gradient).is(kAnyAttributes),
            "expected the gradient of {} to be an operator of your own, but {} is not registered",
            name, gradient);
  }
}

/// A new head starts from random weights, so a fine-tuning rate would be too low for it.
void give_head_its_rate(OptimizerSettings& optimizer, const AddedHead& head) {
  OptimizerSettings::Group group = optimizer.groups.back();
  if (!group.has_default_rate || head.weights.empty()) return;
  group.has_default_rate = false;
  group.parameters = head.weights;
  optimizer.groups.insert(optimizer.groups.end() - 1, group);
}

SessionConfig with_threads(SessionConfig config, const Job& job) {
  if (config.threads == 0) config.threads = job.own_cores();
  return config;
}

/// Labels may have any type that keeps their meaning, and may lack a last axis of size 1.
Datum as_labels(const Datum& given, const Port& port) {
  if (!given.is_tensor()) return given;
  Tensor labels = given.tensor();
  const DType from = labels.dtype();
  if (is_integer(from) || from == DType::kBool || (is_float(from) && is_float(port.type.dtype)))
    labels = labels.cast(port.type.dtype);
  Shape column = labels.shape();
  column.push_back(1);
  return port.shape && is_float(port.type.dtype) && port.accepts(column) ? labels.reshaped(column)
                                                                         : labels;
}

}  // namespace

Trainer::Trainer(const ModelSource& source, const onnx::LoadOptions& load, SessionConfig config,
                 Settings settings)
    : Trainer(Arena::Scope(config.memory), source, load, std::move(config), std::move(settings)) {}

Trainer::Trainer(const Arena::Scope& /*scope*/, const ModelSource& source,
                 const onnx::LoadOptions& load, SessionConfig&& config, Settings settings)
    : settings_(with_precision(std::move(settings), config)),
      job_(settings_.parallel ? Job::join(settings_.parallel->timeout) : Job::alone()),
      config_(with_threads(std::move(config), *job_)),
      progress_(first_progress(settings_)) {
  Tensors initial;
  Form& form = forms_.emplace_back(
      Form{TrainableModel(source, load, settings_, config_,
                          {static_cast<uint64_t>(progress_.seed), UINT64_MAX}, initial)});
  form_ = &form;
  progress_.default_rate = model().default_rate();
  loss_ = load_loss(settings_.loss, load);
  {
    const Model imported = model().import(true);
    form.outputs = imported.outputs;
    other_files_ = files_read(imported, settings_.loss, loss_);
  }
  other_files_.insert(other_files_.end(), source.files.begin(), source.files.end());
  if (const auto* path = std::get_if<std::filesystem::path>(&source.source))
    model_file_ = std::filesystem::absolute(*path);
  check_gradients(settings_, *load.ops);
  for (const Weight& weight : model().all_weights()) {
    require(!weight.name.starts_with(kOwnPrefix),
            "names that start with '{}' are Onward's own; rename the weight '{}'", kOwnPrefix,
            weight.name);
  }
  for (const auto& group : settings_.optimizer.groups)
    require_matches(group.parameters, model().all_weights(), "a parameter group",
                    model().replaced_weights());
  give_head_its_rate(settings_.optimizer, model().head());
  const Turn turn(*this, "the making of a Trainer");
  if (settings_.parallel) {
    require_agreement(*job_, recipe(model()));
    number_ = job_->number_trainer();
    follow_first_rank(form, initial);
  }
  learner_ = make_learner(form, std::move(initial));
  inputs_ = settings_.predicts_tokens() ? sequence_inputs(learner_->inputs()) : learner_->inputs();
}

void Trainer::follow_first_rank(Form& form, Tensors& initial) {
  progress_.seed = std::stoll(job_->exchange(std::to_string(progress_.seed))[0]);
  progress_.default_rate = std::bit_cast<double>(std::stoull(
      job_->exchange(std::to_string(std::bit_cast<uint64_t>(progress_.default_rate)))[0]));
  const Strings hashes = job_->exchange(std::to_string(form.model.hash_beside({})));
  if (std::ranges::count(hashes, hashes[0]) == std::ssize(hashes)) return;
  // Frozen weights that each rank has drawn for itself are sent like any others.
  Variant variant = form.model.variant();
  for (const Weight& weight : form.model.all_weights()) {
    if (!form.model.is_implied(weight)) continue;
    variant.changed.insert(weight.name);
    initial[weight.name] = form.model.value_of(weight, initial).clone();
  }
  form.model = form.model.as(std::move(variant), initial);
}

std::vector<Weight> Trainer::weights() const {
  const TrainableModel& own = model();
  std::vector<Weight> all = own.all_weights();
  std::erase_if(all, [&](const Weight& weight) { return own.lora() && own.is_implied(weight); });
  return all;
}

std::unique_ptr<Learner> Trainer::make_learner(Form& form, Tensors initial) const {
  auto learner = settings_.parallel
                     ? parallel_learner(recipe(form.model), std::move(initial), *job_)
                     : local_learner(recipe(form.model), std::move(initial));
  form.parameters = learner->parameters();
  form.cuts = learner->cuts();
  return learner;
}

const Port& Trainer::input(std::string_view name) const {
  const auto found = std::ranges::find(inputs(), name, &Port::name);
  if (found != inputs().end()) return *found;
  Strings names;
  for (const Port& port : inputs()) names.push_back(text("'{}'", port.name));
  fail(ErrorCode::kInvalidArgument, "neither the model nor the loss has an input '{}'; expected {}",
       name, join(names));
}

Figures Trainer::figures() const {
  const Turn turn(*this);
  const Progress& p = progress_;
  const double rate = settings_.optimizer.groups.back().rate_or(p.default_rate);
  return {{"steps", p.steps},
          {"batches", p.batches},
          {"skipped_steps", p.skipped},
          {"learning_rate", scheduled_rate(settings_.schedule, rate, p.steps)},
          {"peak_learning_rate", rate},
          {"replaced_layer", model().head().original ? 1 : 0},
          {"loss_scale", p.scale.value},
          {"grad_norm", p.gradient_norm}};
}

Figures Trainer::usage() const {
  const Turn turn(*this);
  Figures figures = {{"threads", config_.threads},
                     {"weight_bytes", model().constant_bytes()},
                     {"optimizer_bytes", 0},
                     {"micro_batches_held", 1},
                     {"idle_share", 0}};
  for (const Entry& entry : entries(false)) {
    figures[entry.slot.empty() ? "weight_bytes" : "optimizer_bytes"] +=
        static_cast<double>(learner_->held_bytes(entry));
  }
  learner_->add_figures(figures);
  return figures;
}

int64_t Trainer::seed() const {
  const Turn turn(*this);
  return progress_.seed;
}

RandomStream Trainer::next_random() const {
  return {static_cast<uint64_t>(progress_.seed), static_cast<uint64_t>(progress_.batches)};
}

std::vector<Feed> Trainer::prepared(Batch batch) const {
  std::vector<Feed> feeds;
  for (const auto& [name, value] : batch) {
    const Port& port = input(name);
    feeds.push_back({name, name == kLabels ? as_labels(value, port) : value});
  }
  return settings_.predicts_tokens()
             ? with_next_tokens(std::move(feeds), settings_.loss.ignore_index)
             : feeds;
}

std::vector<Datum> Trainer::train_step(Batch batch, RunOptions options,
                                       std::optional<double> loss_scale) {
  const Turn turn(*this, "train_step", options);
  Progress& p = progress_;
  require(!loss_scale || settings_.is_mixed(),
          "a loss scale is for mixed precision; set 'precision' to fp16");
  const double scale = loss_scale.value_or(p.scale.value);
  require(scale > 0 && std::isfinite(scale),
          "expected the loss scale to be a number above 0, got {}", scale);
  const bool ends_step = p.pending + 1 == settings_.accumulation_steps;
  const Controls controls = {
      .loss_scale = scale,
      .gradient_factor = 1 / (scale * static_cast<double>(settings_.accumulation_steps)),
      .starts_step = p.pending == 0 ? 1.0 : 0.0,
      .ends_step = ends_step ? 1.0 : 0.0};
  options.random = next_random();
  std::vector<Datum> results;
  try {
    results = learner_->train(prepared(batch), controls,
                              optimizer_feed(settings_, p.default_rate, p.steps), options);
  } catch (...) {
    if (learner_->take_gradients_invalid()) p.pending = 0;
    throw;
  }
  const double loss = results.front().tensor().to_double();
  const double norm = results.back().tensor().to_double();
  results.pop_back();

  const bool is_sound = std::isfinite(loss) && std::isfinite(norm);
  if (!is_sound && !settings_.is_mixed()) {
    if (learner_->take_gradients_invalid() || std::isfinite(loss)) p.pending = 0;
    fail(ErrorCode::kFail,
         "{} is not finite, so the weights are left as they were; look for NaN in the batch, or "
         "lower the learning rate",
         std::isfinite(loss) ? "a gradient" : "the loss");
  }
  ++p.batches;
  ++p.pending;
  if (!ends_step) return results;
  ++(is_sound ? p.steps : p.skipped);
  p.pending = 0;
  p.gradient_norm = norm;
  if (!loss_scale) p.scale.observe(settings_.loss_scale, !is_sound);
  return results;
}

std::vector<Datum> Trainer::eval_step(Batch batch, const RunOptions& options) {
  const Turn turn(*this, "eval_step", options);
  return learner_->evaluate(prepared(batch), options);
}

std::vector<Datum> Trainer::predict(Batch batch, const RunOptions& options) {
  const Turn turn(*this, "predict", options);
  return learner_->predict(prepared(batch), options);
}

Tensors Trainer::gradients(Batch batch, RunOptions options) {
  const Turn turn(*this, "gradients", options);
  options.random = next_random();
  return learner_->gradients(prepared(batch), progress_.scale.value, options);
}

}  // namespace onward::training
