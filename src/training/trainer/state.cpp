// A trainer's state: copying, checking, loading and saving it.

#include "base/memory/file.h"
#include "training/parallel/stage_files.h"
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

/// Gives what `work` returns on the first rank to all of them. Errors start with any `context`.
std::string on_first(Job& job, const std::string& context, FunctionRef<std::string()> work) {
  return job.on_first(
      [&] { return context.empty() ? work() : with_context(work, [&] { return context; }); });
}

}  // namespace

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

std::unique_ptr<Learner> Trainer::continued_learner(Form& form) const {
  const bool has_sums = progress_.pending > 0;
  const Tensors present = gather(entries(has_sums), true);
  Tensors initial;
  for (const Weight& weight : form.model.weights())
    initial[weight.name] = form.model.value_of(weight, present).clone();
  auto learner = make_learner(form, std::move(initial));
  job_->carry_out([&] {
    for (const Entry& entry : entries(form, has_sums)) {
      if (!entry.slot.empty() && present.contains(entry.name()))
        learner->set(entry, &present.at(entry.name()));
    }
  });
  return learner;
}

/// A state goes on as it was trained, so it decides which of the optional weights there are.
void Trainer::load(FunctionRef<Tensors()> read, bool strict, const std::string& context) {
  const Arena::Scope scope(config_.memory);
  const Strings optional = model().optional_weights();
  std::string present;
  for (const std::string& name : optional) present += model().has_weight(name) ? '1' : '0';
  Tensors given;
  const std::string wanted = on_first(*job_, context, [&] {
    given = read();
    std::string flags = strict ? std::string(optional.size(), '0') : present;
    for (size_t i = 0; i < optional.size(); ++i) {
      if (given.contains(optional[i])) flags[i] = '1';
    }
    return flags;
  });
  if (wanted == present) return take(given, strict, context);

  std::set<std::string> omitted;
  for (size_t i = 0; i < optional.size(); ++i) {
    if (wanted[i] == '0') omitted.insert(optional[i]);
  }
  Form& form = forms_.emplace_back(Form{model().without(std::move(omitted))});
  std::unique_ptr<Learner> old_learner = std::exchange(learner_, continued_learner(form));
  const Form* old_form = form_.exchange(&form);
  try {
    take(given, strict, context);
  } catch (...) {
    learner_ = std::move(old_learner);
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
  const Tensors tensors = gather_state(job_->rank() == 0);
  job_->on_first([&] {
    require_not_read(path, {model_file_});
    require_not_read(path, other_files_);
    write_checkpoint(tensors, path, run);
    return std::string();
  });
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
  write_with_weights([&](const Tensors& weights) {
    require_not_read(path, other_files_);
    model().save(path, weights);
  });
}

void Trainer::export_stages(const std::filesystem::path& folder) const {
  const Turn turn(*this, "export_stages");
  write_with_weights(
      [&](const Tensors& weights) { save_stages(recipe(model()), cuts(), weights, folder); });
}

}  // namespace onward::training
