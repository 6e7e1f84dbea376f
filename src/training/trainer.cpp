#include "training/trainer.h"

#include "training/gradient_model.h"
#include "training/losses.h"
#include "training/optimizer.h"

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

Tensor zeros_like(const Weight& weight) {
  Tensor zeros(weight.dtype(), weight.shape);
  std::fill_n(zeros.bytes(), zeros.byte_size(), std::byte{0});
  return zeros;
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

Feed control_feed(double scale, bool starts_step, bool ends_step) {
  std::vector<double> controls(kControls);
  controls[kLossScale] = scale;
  controls[kStartsStep] = starts_step ? 1 : 0;
  controls[kEndsStep] = ends_step ? 1 : 0;
  return {kControlFeed, Tensor::of(controls)};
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

void check_state(const Tensors& given, const Tensors& own, bool strict) {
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
    require(tensor.dtype() == it->second.dtype() && tensor.shape() == it->second.shape(),
            "expected the tensor '{}' to be {} of shape {}, got {} of shape {}; is it from another "
            "model?",
            name, it->second.dtype(), it->second.shape(), tensor.dtype(), tensor.shape());
  }
  for (const auto& [name, tensor] : own) {
    require(given.contains(name) || !strict, "the tensor '{}' is missing; {}", name, remedy);
  }
  require(has_any, "none of the {} tensors has a name that this trainer knows", given.size());
}

}  // namespace

/// An operator or a signal handler that called back into the trainer would wait for itself.
class Trainer::Turn {
 public:
  explicit Turn(const Trainer& trainer) : trainer_(trainer) {
    if (trainer.holder_ == std::this_thread::get_id()) {
      fail(ErrorCode::kFail, "the trainer is in the middle of a step; call it once that has ended");
    }
    trainer.mutex_.lock();
    trainer.holder_ = std::this_thread::get_id();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    trainer_.holder_ = std::thread::id();
    trainer_.mutex_.unlock();
  }

 private:
  const Trainer& trainer_;
};

Trainer::Trainer(const onnx::Source& source, const onnx::LoadOptions& load, SessionConfig config,
                 Settings settings)
    : settings_(with_precision(std::move(settings), config)),
      config_(std::move(config)),
      progress_(first_progress(settings_)),
      model_(source, load, settings_, {static_cast<uint64_t>(progress_.seed), UINT64_MAX}, state_),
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
  training_ = training_step(recipe());
  for (const Weight& weight : parameters()) {
    Strings slots = slots_of(settings_.optimizer, weight);
    if (settings_.accumulation_steps > 1) slots.emplace_back(kAccumulated);
    for (const std::string& slot : slots)
      state_.set(slot_name(slot, weight.name), zeros_like(weight));
  }
}

const Port& Trainer::input(std::string_view name) const {
  const auto found = std::ranges::find(inputs(), name, &Port::name);
  if (found != inputs().end()) return *found;
  Strings names;
  for (const Port& port : inputs()) names.push_back(text("'{}'", port.name));
  fail(ErrorCode::kInvalidArgument, "neither the model nor the loss has an input '{}'; expected {}",
       name, join(names));
}

std::map<std::string, double> Trainer::figures() const {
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

int64_t Trainer::seed() const {
  const Turn turn(*this);
  return progress_.seed;
}

RandomStream Trainer::next_random() const {
  return {static_cast<uint64_t>(progress_.seed), static_cast<uint64_t>(progress_.batches)};
}

std::vector<Datum> Trainer::run(const Session& session, std::span<const Feed> batch,
                                std::vector<Feed> own, const RunOptions& options) {
  for (const auto& [name, value] : batch) {
    const Port& port = input(name);
    if (std::ranges::count(session.inputs(), name, &Port::name) == 0) continue;
    own.push_back({name, name == kLabels ? as_labels(value, port) : value});
  }
  return session.run(own, options, &state_);
}

std::vector<Datum> Trainer::train_step(std::span<const Feed> batch, RunOptions options,
                                       std::optional<double> loss_scale) {
  const Turn turn(*this);
  Progress& p = progress_;
  require(!loss_scale || settings_.is_mixed(),
          "a loss scale is for mixed precision; set 'precision' to fp16");
  const double scale = loss_scale.value_or(p.scale.value);
  require(scale > 0 && std::isfinite(scale),
          "expected the loss scale to be a number above 0, got {}", scale);
  const bool ends_step = p.pending + 1 == settings_.accumulation_steps;
  options.random = next_random();
  std::vector<Datum> results = run(*training_.session, batch,
                                   {control_feed(scale, p.pending == 0, ends_step),
                                    {kOptimizerFeed, optimizer_feed(settings_, p.steps)}},
                                   options);
  const double loss = results.front().tensor().to_double();
  const double norm = results.back().tensor().to_double();
  results.pop_back();

  const bool is_sound = std::isfinite(loss) && std::isfinite(norm);
  if (!is_sound && !settings_.is_mixed()) {
    if (std::isfinite(loss)) p.pending = 0;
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

std::vector<Datum> Trainer::eval_step(std::span<const Feed> batch, const RunOptions& options) {
  const Turn turn(*this);
  if (!evaluation_) evaluation_ = evaluation_step(recipe());
  return run(*evaluation_, batch, {}, options);
}

std::vector<Datum> Trainer::predict(std::span<const Feed> batch, const RunOptions& options) {
  const Turn turn(*this);
  if (!prediction_) prediction_ = prediction_step(recipe());
  return run(*prediction_, batch, {}, options);
}

Tensors Trainer::gradients(std::span<const Feed> batch, RunOptions options) {
  const Turn turn(*this);
  if (!gradients_) gradients_ = gradient_step(recipe()).session;
  options.random = next_random();
  const std::vector<Datum> results =
      run(*gradients_, batch, {control_feed(progress_.scale.value, true, true)}, options);
  Tensors named;
  auto result = results.end() - std::ssize(parameters());
  for (const Weight& weight : parameters()) named[weight.name] = result++->tensor();
  return named;
}

Tensor Trainer::weight(std::string_view name) const {
  const Turn turn(*this);
  require(std::ranges::count(model_.weights(), name, &Weight::name) > 0,
          "the model has no weight '{}'", name);
  return state_.get(name).copy_to(host_device());
}

Tensors Trainer::variables(bool with_accumulated) const {
  Tensors tensors;
  const auto add = [&](const std::string& name) { tensors[name] = state_.get(name).on_host(); };
  for (const Weight& weight : model_.weights()) add(weight.name);
  for (const Weight& weight : parameters()) {
    for (const std::string& slot : slots_of(settings_.optimizer, weight))
      add(slot_name(slot, weight.name));
    if (with_accumulated) add(slot_name(kAccumulated, weight.name));
  }
  return tensors;
}

Tensors Trainer::shared_state(bool with_accumulated) const {
  Tensors tensors = variables(with_accumulated);
  Progress progress = progress_;
  for (const auto& [name, counter] : counters_of(progress))
    tensors[name] = Tensor::scalar(*counter);
  const bool is_dynamic = settings_.loss_scale.least < settings_.loss_scale.most;
  tensors[own_name("loss_scale")] = Tensor::scalar(is_dynamic ? progress.scale.value : 0);
  tensors[own_name("version")] = Tensor::scalar(kCheckpointVersion);
  return tensors;
}

Tensors Trainer::state() const {
  const Turn turn(*this);
  Tensors tensors = shared_state(progress_.pending > 0);
  for (auto& [name, tensor] : tensors) tensor = tensor.clone();
  return tensors;
}

void Trainer::load_state(const Tensors& given, bool strict) {
  const Turn turn(*this);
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
  check_state(given, shared_state(next.pending > 0), strict);
  if (const auto it = given.find(own_name("loss_scale"));
      it != given.end() && it->second.to_double() > 0) {
    next.scale.value =
        std::clamp(it->second.to_double(), settings_.loss_scale.least, settings_.loss_scale.most);
  }

  // Nothing can fail from here on, since the tensors are overwritten where they lie.
  for (const auto& [name, tensor] : variables(next.pending > 0)) {
    const auto source = given.find(name);
    if (source == given.end()) continue;
    copy_elements(tensor.dtype(), source->second.bytes(), tensor.bytes(), tensor.size());
    source->second.release_pages();
    state_.set(name, tensor);
  }
  progress_ = next;
}

void Trainer::save_checkpoint(const std::filesystem::path& path) const {
  const Turn turn(*this);
  write_checkpoint(shared_state(progress_.pending > 0), path);
}

void Trainer::load_checkpoint(const std::filesystem::path& path, bool strict) {
  with_context([&] { load_state(read_checkpoint(path), strict); },
               [&] { return cannot_load(path); });
}

void Trainer::export_model(const std::filesystem::path& path) const {
  const Turn turn(*this);
  model_.save(path, state_);
}

}  // namespace onward::training
