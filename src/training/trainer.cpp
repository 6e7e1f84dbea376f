#include "training/trainer.h"

#include "training/gradient_model.h"
#include "training/losses.h"
#include "training/parallel/agreement.h"
#include "training/parallel/parallel_learner.h"
#include "training/parallel/stage_files.h"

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

Tensors copies_of(Tensors tensors) {
  for (auto& [name, tensor] : tensors) {
    if (!tensor.is_exclusive()) tensor = tensor.clone();
  }
  return tensors;
}

std::string own_name(std::string_view name) { return text("{}{}", kOwnPrefix, name); }

std::array<std::pair<std::string, int64_t*>, 6> counters_of(Progress& p) {
  return {{{own_name("steps"), &p.steps},
           {own_name("batches"), &p.batches},
           {own_name("skipped_steps"), &p.skipped},
           {own_name("pending_batches"), &p.pending},
           {own_name("seed"), &p.seed},
           {own_name("loss_scale_streak"), &p.scale.streak}}};
}

/// The integer of this name, if there is one.
int64_t integer_in(const Tensors& tensors, const std::string& name, int64_t otherwise) {
  const auto it = tensors.find(name);
  const bool is_integer =
      it != tensors.end() && it->second.dtype() == DType::kInt64 && it->second.rank() == 0;
  return is_integer ? it->second.to_int() : otherwise;
}

using Layouts = std::map<std::string, std::pair<DType, Shape>>;

void check_state(const Tensors& given, const Layouts& own, bool strict) {
  const int64_t version = integer_in(given, own_name("version"), kCheckpointVersion);
  require(version == kCheckpointVersion,
          "the state has the format version {}, and this Onward reads up to {}; use a newer one",
          version, kCheckpointVersion);
  const std::string_view remedy =
      "use the model and settings that it came from, or load without 'strict'";
  bool has_any = false;
  for (const auto& [name, tensor] : given) {
    const auto it = own.find(name);
    require(it != own.end() || !strict, "this trainer has no tensor '{}'; {}", name, remedy);
    if (it == own.end()) continue;
    has_any = true;
    const auto& [dtype, shape] = it->second;
    require(tensor.dtype() == dtype && tensor.shape() == shape,
            "expected the tensor '{}' to be {} of shape {}, got {} of shape {}; is it from another "
            "model?",
            name, dtype, shape, tensor.dtype(), tensor.shape());
  }
  for (const auto& [name, layout] : own) {
    require(given.contains(name) || !strict, "the tensor '{}' is missing; {}", name, remedy);
  }
  require(has_any, "none of the {} tensors has a name that this trainer knows", given.size());
}

}  // namespace

/// An operator or a signal handler that called back into the trainer would wait for itself.
class Trainer::Turn {
 public:
  /// `call` names it to other ranks, if they take part.
  explicit Turn(const Trainer& trainer, std::string_view call = {}, const RunOptions& options = {})
      : trainer_(trainer) {
    if (trainer.holder_ == std::this_thread::get_id()) {
      fail(ErrorCode::kFail, "the trainer is in the middle of a step; call it once that has ended");
    }
    lock_ = std::unique_lock(trainer.mutex_);
    if (!call.empty() && trainer.settings_.parallel) {
      const std::string which = trainer.number_ > 1 ? text(" of trainer {}", trainer.number_) : "";
      call_.emplace(*trainer.job_, text("{}{}", call, which), trainer.settings_.parallel->timeout,
                    options);
    }
    trainer.holder_ = std::this_thread::get_id();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { trainer_.holder_ = std::thread::id(); }

 private:
  const Trainer& trainer_;
  std::unique_lock<std::mutex> lock_;
  std::optional<Job::Call> call_;
};

Trainer::Trainer(const onnx::Source& source, const onnx::LoadOptions& load, SessionConfig config,
                 Settings settings)
    : settings_(with_precision(std::move(settings), config)),
      job_(settings_.parallel ? Job::join(settings_.parallel->timeout) : Job::alone()),
      config_(with_threads(std::move(config), *job_)),
      progress_(first_progress(settings_)),
      model_(source, load, settings_, {static_cast<uint64_t>(progress_.seed), UINT64_MAX},
             initial_),
      loss_(load_loss(settings_.loss, load)),
      outputs_(model_.import().outputs) {
  check_gradients(settings_, *load.ops);
  for (const Weight& weight : model_.weights()) {
    require(!weight.name.starts_with(kOwnPrefix),
            "names that start with '{}' are Onward's own; rename the weight '{}'", kOwnPrefix,
            weight.name);
  }
  for (const auto& group : settings_.optimizer.groups)
    require_matches(group.parameters, model_.weights(), "a parameter group");
  if (!settings_.parallel) {
    learner_ = local_learner(recipe(), std::move(initial_));
    return;
  }
  const Turn turn(*this, "the making of a Trainer");
  require_agreement(*job_, recipe());
  number_ = job_->number_trainer();
  progress_.seed = std::stoll(job_->exchange(std::to_string(progress_.seed))[0]);
  learner_ = parallel_learner(recipe(), std::move(initial_), *job_);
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
  return {{"steps", p.steps},
          {"batches", p.batches},
          {"skipped_steps", p.skipped},
          {"learning_rate",
           scheduled_rate(settings_.schedule, settings_.optimizer.groups.back().rate, p.steps)},
          {"loss_scale", p.scale.value},
          {"grad_norm", p.gradient_norm}};
}

Figures Trainer::usage() const {
  const Turn turn(*this);
  Figures figures = {{"threads", config_.threads},
                     {"weight_bytes", 0},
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
  return feeds;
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
    results =
        learner_->train(prepared(batch), controls, optimizer_feed(settings_, p.steps), options);
  } catch (...) {
    if (learner_->take_spoilage()) p.pending = 0;
    throw;
  }
  const double loss = results.front().tensor().to_double();
  const double norm = results.back().tensor().to_double();
  results.pop_back();

  const bool is_sound = std::isfinite(loss) && std::isfinite(norm);
  if (!is_sound && !settings_.is_mixed()) {
    if (learner_->take_spoilage() || std::isfinite(loss)) p.pending = 0;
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

Tensors Trainer::copy_weights(const Strings& names) const {
  const Turn turn(*this, "parameters");
  std::vector<Entry> wanted;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(weights(), name, &Weight::name);
    require(found != weights().end(), "the model has no weight '{}'", name);
    wanted.push_back({&*found});
  }
  if (!cuts().empty()) job_->exchange();
  return copies_of(gather(wanted, true));
}

std::vector<Entry> Trainer::entries(bool with_accumulated) const {
  std::vector<Entry> all;
  for (const Weight& weight : weights()) all.push_back({&weight});
  for (const Weight& weight : parameters()) {
    for (const std::string& slot : slots_of(settings_.optimizer, weight))
      all.push_back({&weight, slot});
    if (with_accumulated) all.push_back({&weight, std::string(kAccumulated)});
  }
  return all;
}

Tensors Trainer::gather(const std::vector<Entry>& entries, bool keeps) const {
  Tensors tensors;
  job_->carry_out([&] {
    for (const Entry& entry : entries) {
      Tensor whole = learner_->get(entry);
      if (keeps) tensors[entry.name()] = std::move(whole);
    }
  });
  return tensors;
}

Tensors Trainer::counters() const {
  Tensors tensors;
  Progress progress = progress_;
  for (const auto& [name, counter] : counters_of(progress))
    tensors[name] = Tensor::scalar(*counter);
  const bool is_dynamic = settings_.loss_scale.least < settings_.loss_scale.most;
  tensors[own_name("loss_scale")] = Tensor::scalar(is_dynamic ? progress.scale.value : 0);
  tensors[own_name("version")] = Tensor::scalar(kCheckpointVersion);
  return tensors;
}

Tensors Trainer::gather_state(bool keeps) const {
  job_->exchange();
  Tensors tensors = gather(entries(progress_.pending > 0), keeps);
  tensors.merge(counters());
  return tensors;
}

Tensors Trainer::state() const {
  const Turn turn(*this, "state_dict");
  return copies_of(gather_state(true));
}

/// Throws unless all that was given fits.
Progress Trainer::progress_in(const Tensors& given, bool strict) const {
  Progress next = progress_;
  for (const auto& [name, counter] : counters_of(next)) {
    *counter = integer_in(given, name, *counter);
    require(*counter >= 0 && *counter < INT64_MAX, "the tensor '{}' is out of range: {}", name,
            *counter);
  }
  require(next.pending < settings_.accumulation_steps,
          "the tensor '{}' says that {} batches wait for their update; raise 'accumulation_steps' "
          "to what it was",
          own_name("pending_batches"), next.pending);
  Layouts own;
  for (const auto& [name, tensor] : counters()) own[name] = {tensor.dtype(), tensor.shape()};
  for (const Entry& entry : entries(next.pending > 0))
    own[entry.name()] = {entry.weight->dtype(), entry.weight->shape};
  check_state(given, own, strict);
  if (const auto it = given.find(own_name("loss_scale"));
      it != given.end() && it->second.to_double() > 0) {
    next.scale.value =
        std::clamp(it->second.to_double(), settings_.loss_scale.least, settings_.loss_scale.most);
  }
  return next;
}

/// The first rank tells the others the progress, and then which entries it has.
void Trainer::load(FunctionRef<Tensors()> read, bool strict, const std::string& context) {
  static_assert(std::is_trivially_copyable_v<Progress>);
  Tensors given;
  Progress next;
  const auto describe = [&] {
    given = read();
    next = progress_in(given, strict);
    std::string news(reinterpret_cast<const char*>(&next), sizeof next);
    for (const Entry& entry : entries(next.pending > 0))
      news += given.contains(entry.name()) ? '1' : '0';
    return news;
  };
  const std::string news = job_->on_first([&] {
    return context.empty() ? describe() : with_context(describe, [&] { return context; });
  });
  news.copy(reinterpret_cast<char*>(&next), sizeof next);
  job_->carry_out([&] {
    auto is_given = news.begin() + sizeof next;
    for (const Entry& entry : entries(next.pending > 0)) {
      if (*is_given++ == '0') continue;
      const Tensor* source = job_->rank() == 0 ? &given.at(entry.name()) : nullptr;
      learner_->set(entry, source);
      if (source != nullptr) source->release_pages();
    }
  });
  progress_ = next;
}

void Trainer::load_state(const Tensors& given, bool strict) {
  const Turn turn(*this, "load_state_dict");
  load([&] { return given; }, strict);
}

void Trainer::load_checkpoint(const std::filesystem::path& path, bool strict) {
  const Turn turn(*this, "load_checkpoint");
  load([&] { return read_checkpoint(path); }, strict, cannot_load(path));
}

void Trainer::save_checkpoint(const std::filesystem::path& path) const {
  const Turn turn(*this, "save_checkpoint");
  const Tensors tensors = gather_state(job_->rank() == 0);
  job_->on_first([&] { return write_checkpoint(tensors, path), std::string(); });
}

void Trainer::write_with_weights(FunctionRef<void(const Tensors&)> write) const {
  std::vector<Entry> all;
  for (const Weight& weight : weights()) all.push_back({&weight});
  job_->exchange();
  const Tensors tensors = gather(all, job_->rank() == 0);
  job_->on_first([&] { return write(tensors), std::string(); });
}

void Trainer::export_model(const std::filesystem::path& path) const {
  const Turn turn(*this, "export");
  write_with_weights([&](const Tensors& weights) { model_.save(path, weights); });
}

void Trainer::export_stages(const std::filesystem::path& folder) const {
  const Turn turn(*this, "export_stages");
  write_with_weights(
      [&](const Tensors& weights) { save_stages(recipe(), cuts(), weights, folder); });
}

}  // namespace onward::training
