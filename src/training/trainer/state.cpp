// A trainer's state: copying, checking, loading and saving it.

#include "base/memory/file.h"
#include "training/trainer/turn.h"

namespace onward::training {
namespace {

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

/// A state may lack the tensors that are `implied`.
void check_state(const Tensors& given, const Layouts& own, const std::set<std::string>& implied,
                 bool strict) {
  const int64_t version = integer_in(given, own_name("version"), kCheckpointVersion);
  require(version >= 1 && version <= kCheckpointVersion,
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
    require(given.contains(name) || implied.contains(name) || !strict,
            "the tensor '{}' is missing; {}", name, remedy);
  }
  require(has_any, "none of the {} tensors has a name that this trainer knows", given.size());
}

bool is_first_version(const Tensors& state) {
  return integer_in(state, own_name("version"), 0) == 1;
}

std::string variant_text(const Variant& variant) {
  std::string all;
  for (const std::string& name : variant.omitted) all += 'o' + name + '\0';
  for (const std::string& name : variant.changed) all += 'c' + name + '\0';
  return all;
}

Variant variant_from_text(std::string_view all) {
  Variant variant;
  for (size_t end = 0; (end = all.find('\0')) != std::string_view::npos; all.remove_prefix(end + 1))
    (all[0] == 'o' ? variant.omitted : variant.changed).emplace(all.substr(1, end - 1));
  return variant;
}

/// Gives what `work` returns on the first rank to all of them. Errors start with any `context`.
std::string on_first(Job& job, const std::string& context, FunctionRef<std::string()> work) {
  return job.on_first(
      [&] { return context.empty() ? work() : with_context(work, [&] { return context; }); });
}

}  // namespace

Tensors Trainer::copy_weights(const Strings& names) const {
  const Turn turn(*this, "parameters");
  std::vector<Entry> variables;
  Tensors constants;
  for (const std::string& name : names) {
    const auto variable = std::ranges::find(model().weights(), name, &Weight::name);
    const auto weight = std::ranges::find(model().all_weights(), name, &Weight::name);
    require(weight != model().all_weights().end(), "the model has no weight '{}'", name);
    if (variable != model().weights().end()) {
      variables.push_back({&*variable});
    } else {
      constants[name] = model().value_of(*weight, {});
    }
  }
  if (!cuts().empty()) job_->exchange();
  constants.merge(gather(variables, true));
  return copies_of(std::move(constants));
}

std::vector<Entry> Trainer::entries(const Form& form, bool with_accumulated) const {
  std::vector<Entry> all;
  for (const Weight& weight : form.model.weights()) all.push_back({&weight});
  for (const Weight& weight : form.parameters) {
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

Tensors Trainer::counters(const Tensors& others) const {
  Tensors tensors;
  Progress progress = progress_;
  for (const auto& [name, counter] : counters_of(progress))
    tensors[name] = Tensor::scalar(*counter);
  const bool is_dynamic = settings_.loss_scale.least < settings_.loss_scale.most;
  tensors[own_name("loss_scale")] = Tensor::scalar(is_dynamic ? progress.scale.value : 0);
  tensors[own_name("version")] = Tensor::scalar(kCheckpointVersion);
  tensors[own_name("default_lr")] = Tensor::scalar(progress.default_rate);
  tensors[own_name("frozen_hash")] =
      Tensor::scalar(static_cast<int64_t>(model().hash_beside(others)));
  tensors[own_name("replaced_layer")] = Tensor::scalar(int64_t{model().head().original ? 1 : 0});
  return tensors;
}

Tensors Trainer::gather_state(bool keeps, bool with_implied) const {
  job_->exchange();
  std::vector<Entry> wanted = entries(progress_.pending > 0);
  std::erase_if(
      wanted, [&](const Entry& each) { return !with_implied && model().is_implied(*each.weight); });
  Tensors tensors = gather(wanted, keeps);
  for (const Weight& weight : model().all_weights()) {
    if (with_implied && !tensors.contains(weight.name))
      tensors[weight.name] = model().value_of(weight, {});
  }
  tensors.merge(counters(tensors));
  return tensors;
}

Tensors Trainer::state() const {
  const Turn turn(*this, "state_dict");
  return copies_of(gather_state(true, !model().lora()));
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
  std::set<std::string> implied;
  const Tensors scalars = counters(given);
  for (const auto& [name, tensor] : scalars) own[name] = {tensor.dtype(), tensor.shape()};
  for (const Entry& entry : entries(next.pending > 0))
    own[entry.name()] = {entry.weight->dtype(), entry.weight->shape};
  for (const Weight& weight : model().all_weights()) {
    if (model().is_implied(weight))
      own[*implied.insert(weight.name).first] = {weight.dtype(), weight.shape};
  }
  // Format 1 has neither these scalars nor a rate that depends on the model.
  if (is_first_version(given)) {
    implied.insert({own_name("default_lr"), own_name("frozen_hash"), own_name("replaced_layer")});
    next.default_rate = kUsualRate;
  }
  check_state(given, own, implied, strict);
  const auto hash = given.find(own_name("frozen_hash"));
  require(
      !strict || hash == given.end() || hash->second == scalars.at(hash->first),
      "it was trained over other frozen weights than this model has; use the model that it came "
      "from, or load without 'strict'");
  if (const auto it = given.find(own_name("default_lr")); it != given.end()) {
    next.default_rate = it->second.to_double();
    require(next.default_rate >= 0 && std::isfinite(next.default_rate),
            "the tensor '{}' is out of range: {}", it->first, next.default_rate);
  }
  if (const auto it = given.find(own_name("loss_scale"));
      it != given.end() && it->second.to_double() > 0) {
    next.scale.value =
        std::clamp(it->second.to_double(), settings_.loss_scale.least, settings_.loss_scale.most);
  }
  return next;
}

void Trainer::change_form(FunctionRef<TrainableModel(const Tensors&, Tensors&)> change) {
  const bool has_sums = progress_.pending > 0;
  const Tensors present = gather(entries(has_sums), true);
  Tensors initial;
  Form& form = forms_.emplace_back(Form{change(present, initial)});
  form.outputs = form.model.import(true).outputs;
  for (const Weight& weight : form.model.weights()) {
    if (!initial.contains(weight.name))
      initial[weight.name] = form.model.value_of(weight, present).clone();
  }
  auto learner = make_learner(form, std::move(initial));
  job_->carry_out([&] {
    for (const Entry& entry : entries(form, has_sums)) {
      const auto old = present.find(entry.name());
      if (!entry.slot.empty() && old != present.end() && old->second.shape() == entry.weight->shape)
        learner->set(entry, &old->second);
    }
  });
  learner_ = std::move(learner);
  form_ = &form;
}

/// Returns whether the state has a head on top of the layer that this trainer's head replaces.
bool Trainer::has_stacked_head(const Tensors& given) const {
  const AddedHead& head = model().head();
  if (!head.original || model().lora()) return false;
  // On top of an earlier head, the matrix has another name.
  const auto matrix =
      given.find(head.weights[0] + (given.contains(head.weights[0] + '_') ? "_" : ""));
  if (matrix == given.end() ||
      matrix->second.shape() != Shape{head.replaced_classes, settings_.head.value().outputs})
    return false;
  const Weight& own = *std::ranges::find(model().all_weights(), head.weights[0], &Weight::name);
  return matrix->second.shape() != own.shape || is_first_version(given) ||
         integer_in(given, own_name("replaced_layer"), 1) == 0;
}

/// A state goes on as it was trained, so it decides which variant of the model there is.
void Trainer::load(FunctionRef<Tensors()> read, bool strict, const std::string& context) {
  const Arena::Scope scope(config_.memory);
  Tensors given;
  const bool stacks = !on_first(*job_, context, [&] {
                         given = read();
                         return std::string(has_stacked_head(given) ? "stacked" : "");
                       }).empty();
  const Form* old_form = form_;
  const std::shared_ptr<Learner> old_learner = learner_;
  try {
    if (stacks) {
      change_form([&](const Tensors& weights, Tensors& initial) {
        return model().with_stacked_head(weights, config_, next_random(), initial);
      });
    }
    const Variant variant = variant_from_text(
        on_first(*job_, context, [&] { return variant_text(model().variant_of(given, strict)); }));
    if (variant != model().variant())
      change_form([&](const Tensors& weights, Tensors&) { return model().as(variant, weights); });
    take(given, strict, context);
  } catch (...) {
    learner_ = old_learner;
    form_ = old_form;
    throw;
  }
}

/// The first rank tells the others the progress, and then which entries it has.
void Trainer::take(const Tensors& given, bool strict, const std::string& context) {
  static_assert(std::is_trivially_copyable_v<Progress>);
  Progress next;
  const std::string news = on_first(*job_, context, [&] {
    next = progress_in(given, strict);
    std::string own(reinterpret_cast<const char*>(&next), sizeof next);
    for (const Entry& entry : entries(next.pending > 0))
      own += given.contains(entry.name()) ? '1' : '0';
    return own;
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

void Trainer::save_checkpoint(const std::filesystem::path& path, const std::string& run) const {
  const Turn turn(*this, "save_checkpoint");
  const Tensors tensors = gather_state(job_->rank() == 0, false);
  job_->on_first([&] {
    require_not_read(path, {model_file_});
    require_not_read(path, other_files_);
    write_checkpoint(tensors, path, run);
    return std::string();
  });
}

}  // namespace onward::training
