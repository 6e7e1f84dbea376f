#include "training/settings.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json.h"
#include "base/system/path.h"

namespace onward::training {
namespace {

struct Range {
  std::string_view description;
  bool (*holds)(double);
};

constexpr Range kPositive = {"a number above 0", [](double x) { return x > 0; }};
constexpr Range kNotNegative = {"a number of 0 or more", [](double x) { return x >= 0; }};
constexpr Range kBelowOne = {"a number from 0 to below 1",
                             [](double x) { return x >= 0 && x < 1; }};
constexpr Range kShare = {"a number from 0 to 1", [](double x) { return x >= 0 && x <= 1; }};
constexpr Range kWhole = {"a whole number",
                          [](double x) { return x == std::trunc(x) && std::abs(x) <= 0x1p53; }};
constexpr Range kCount = {"a whole number above 0",
                          [](double x) { return x > 0 && kWhole.holds(x); }};

/// Reads one string, or a list of them.
Strings read_strings(const JsonField& field, std::string_view wanted) {
  Strings all;
  for (const JsonField& item : field.one_or_many()) {
    field.expect(item.json().is_string(), wanted);
    all.push_back(item.json().string());
  }
  return all;
}

/// Reads an object's keys one by one, and remembers them, so that `finish` can refuse any other.
class Fields {
 public:
  /// A string stands for an object that has just that "type".
  Fields(const Json& object, std::string owner)
      : object_(object.is_string() ? Json::Object{{"type", object}} : object),
        owner_(std::move(owner)) {
    require(object_.is_object(), "expected {} to be an object, got {}", owner_, object.dump());
  }

  JsonField take(const std::string& key) {
    if (std::ranges::count(known_, key) == 0) known_.push_back(key);
    return JsonField(object_, owner_)[key];
  }

  void expect(bool holds, const std::string& key, std::string_view wanted) const {
    JsonField(object_, owner_)[key].expect(holds, wanted);
  }

  std::optional<double> number(const std::string& key, const Range& range) {
    const JsonField field = take(key);
    if (!field) return std::nullopt;
    field.expect(is_in(field.json(), range), range.description);
    return field.json().number();
  }

  template <class T>
  void read(const std::string& key, const Range& range, T& target) {
    if (const auto given = number(key, range)) target = static_cast<T>(*given);
  }

  double required(const std::string& key, const Range& range) {
    const auto given = number(key, range);
    expect(given.has_value(), key, range.description);
    return given.value_or(0);
  }

  std::vector<double> numbers(const std::string& key, const Range& range) {
    const JsonField list = take(key);
    const std::string wanted = text("a list, each {}", range.description);
    list.expect(!list || !list.json().items().empty(), wanted);
    std::vector<double> all;
    for (const Json& item : list.json().items()) {
      list.expect(is_in(item, range), wanted);
      all.push_back(item.number());
    }
    return all;
  }

  void read(const std::string& key, bool& target) { target = take(key).flag_or(target); }

  std::optional<std::string> string(const std::string& key) {
    const JsonField field = take(key);
    return field ? std::optional(field.string_or("")) : std::nullopt;
  }

  std::optional<Strings> strings(const std::string& key) {
    const JsonField field = take(key);
    return field ? std::optional(read_strings(field, "a list of strings")) : std::nullopt;
  }

  /// Returns the index of the option that is chosen. The first is the default.
  template <class T = size_t>
  T choice(const std::string& key, const Strings& options) {
    const auto found = std::ranges::find(options, string(key).value_or(options[0]));
    expect(found != options.end(), key, "one of " + join(options));
    return static_cast<T>(found - options.begin());
  }

  void finish() const {
    for (const auto& [key, value] : object_.members()) {
      require(std::ranges::count(known_, key) > 0, "there is no '{}' in {}; expected {}", key,
              owner_, join(known_));
    }
  }

 private:
  static bool is_in(const Json& value, const Range& range) {
    return value.is_number() && std::isfinite(value.number()) && range.holds(value.number());
  }

  Json object_;
  std::string owner_;
  Strings known_;
};

template <class Read>
auto read_object(const Json& object, std::string owner, const Read& read) {
  Fields fields(object, std::move(owner));
  auto result = read(fields);
  fields.finish();
  return result;
}

LossSettings read_loss(Fields& f) {
  using enum LossSettings::Kind;
  LossSettings loss = {
      f.choice<LossSettings::Kind>("type", {"output", "graph", "cross_entropy", "mse", "l1",
                                            "bce_with_logits", "next_token", "contrastive"})};
  if (loss.kind == kGraph) loss.path = utf8_path(f.string("path").value_or(""));
  if (loss.kind == kContrastive) {
    f.read("temperature", kPositive, loss.temperature);
    loss.pooling = f.choice<Pooling>("pooling", {"mean", "first"});
  }
  if (loss.kind != kCrossEntropy && loss.kind != kNextToken) return loss;
  f.read("ignore_index", kWhole, loss.ignore_index);
  f.read("label_smoothing", kShare, loss.label_smoothing);
  if (loss.kind == kNextToken) return loss;
  loss.class_weights = f.numbers("class_weights", kNotNegative);
  if (const auto axis = f.number("axis", kWhole)) loss.axis = static_cast<int64_t>(*axis);
  return loss;
}

HeadSettings read_head(Fields& f) {
  HeadSettings head = {static_cast<int64_t>(f.required("outputs", kCount)),
                       f.choice<Pooling>("pooling", {"mean", "first", "none"}), f.string("mask")};
  f.read("replaces", head.replaces);
  return head;
}

LoraSettings read_lora(Fields& f) {
  constexpr Range kRank = {"a whole number from 1 to 4096",
                           [](double x) { return kCount.holds(x) && x <= 4096; }};
  LoraSettings lora = {.dropout = f.number("dropout", kBelowOne),
                       .path = utf8_path(f.string("path").value_or("")),
                       .base_model = f.string("base_model").value_or("")};
  for (const char* key : {"rank", "alpha", "targets"})
    f.expect(!f.take(key) || lora.path.empty(), key,
             "left out, since the saved adapter has its own");
  f.read("rank", kRank, lora.rank);
  lora.alpha = f.number("alpha", kPositive).value_or(2 * static_cast<double>(lora.rank));
  lora.targets = f.strings("targets").value_or(Strings());
  return lora;
}

void read_hyperparameters(Fields& f, OptimizerSettings::Kind kind, Hyperparameters& h) {
  f.read("lr", kNotNegative, h.rate);
  if (f.take("lr")) h.has_default_rate = false;
  f.read("weight_decay", kNotNegative, h.weight_decay);
  if (kind == OptimizerSettings::Kind::kSgd) return f.read("momentum", kShare, h.momentum);
  f.read("eps", kPositive, h.epsilon);
  const std::vector<double> betas = f.numbers("betas", kBelowOne);
  f.expect(betas.empty() || betas.size() == 2, "betas", "two numbers");
  if (!betas.empty()) h.alpha = betas[0], h.beta = betas[1];
}

OptimizerSettings read_optimizer(Fields& f) {
  using enum OptimizerSettings::Kind;
  OptimizerSettings o = {
      std::array{kAdamW, kAdam, kLamb, kSgd}[f.choice("type", {"adamw", "adam", "lamb", "sgd"})]};
  OptimizerSettings::Group rest;
  if (o.kind == kLamb) {
    rest.epsilon = 1e-6;
    o.corrects_bias = false;
    f.read("min_ratio", kNotNegative, o.min_ratio);
    f.read("max_ratio", kNotNegative, o.max_ratio);
    f.expect(o.min_ratio <= o.max_ratio, "max_ratio", "no less than 'min_ratio'");
  }
  if (o.kind == kAdamW) o.decays_after_step = f.choice("rule", {"pytorch", "huggingface"}) == 1;
  o.kind == kSgd ? f.read("nesterov", o.is_nesterov) : f.read("bias_correction", o.corrects_bias);
  read_hyperparameters(f, o.kind, rest);
  o.groups.clear();
  const JsonField groups = f.take("groups");
  groups.expect(!groups || groups.json().is_list(), "a list");
  for (const Json& each : groups.json().items()) {
    o.groups.push_back(read_object(each, "a parameter group", [&](Fields& own) {
      OptimizerSettings::Group group = rest;
      group.parameters = own.strings("parameters").value_or(Strings());
      own.expect(!group.parameters.empty(), "parameters", "some names or patterns");
      read_hyperparameters(own, o.kind, group);
      return group;
    }));
  }
  o.groups.push_back(rest);
  return o;
}

ScheduleSettings read_schedule(Fields& f) {
  using enum ScheduleSettings::Kind;
  ScheduleSettings s = {
      f.choice<ScheduleSettings::Kind>("type", {"constant", "linear", "cosine", "polynomial"})};
  s.total_steps = f.required("total_steps", kCount);
  s.warmup_steps = f.number("warmup", kShare).value_or(0.002) * s.total_steps;
  f.read("warmup_steps", kNotNegative, s.warmup_steps);
  f.expect(s.warmup_steps <= s.total_steps, "warmup_steps", "no more than 'total_steps'");
  if (s.kind == kCosine) f.read("cycles", kNotNegative, s.cycles);
  if (s.kind != kPolynomial) return s;
  f.read("end_lr", kNotNegative, s.end_rate);
  f.read("power", kPositive, s.power);
  return s;
}

LossScaleSettings read_dynamic_scale(Fields& f) {
  LossScaleSettings s = {.initial = 0x1p16, .most = 0x1p24};
  f.read("initial", kPositive, s.initial);
  f.read("window", kCount, s.window);
  f.read("minimum", kPositive, s.least);
  f.read("maximum", kPositive, s.most);
  require(s.least <= s.initial && s.initial <= s.most,
          "expected the initial loss scale to be from its minimum, {}, to its maximum, {}, got {}",
          s.least, s.most, s.initial);
  return s;
}

void read_precision(Fields& f, Settings& s) {
  s.precision = std::array{DType::kFloat32, DType::kBFloat16,
                           DType::kFloat16}[f.choice("precision", {"fp32", "bf16", "fp16"})];
  const JsonField scale = f.take("loss_scale");
  require(!scale || s.is_mixed(), "a loss scale is for mixed precision; set 'precision' to fp16");
  if (scale && !scale.json().is_object()) {
    const double fixed = f.required("loss_scale", kPositive);
    s.loss_scale = {.initial = fixed, .least = fixed, .most = fixed};
  } else if (scale || s.precision == DType::kFloat16) {
    s.loss_scale =
        read_object(scale ? scale.json() : Json::Object(), "the loss scale", read_dynamic_scale);
  }
}

ParallelSettings read_parallel(Fields& f) {
  constexpr Range kStages = {"a whole number from 1 to a million",
                             [](double x) { return kCount.holds(x) && x <= 1e6; }};
  ParallelSettings p;
  f.read("shard_optimizer", p.shards_optimizer);
  for (const JsonField& cut : f.take("cuts").one_or_many()) {
    constexpr std::string_view kForm = "a list, each a value's name or a list of names";
    cut.expect(!p.cuts.emplace_back(read_strings(cut, kForm)).empty(), kForm);
  }
  p.stages = static_cast<int>(p.cuts.size()) + 1;
  f.read("pipeline_stages", kStages, p.stages);
  f.expect(p.cuts.empty() || p.stages == std::ssize(p.cuts) + 1, "pipeline_stages",
           "one more than the number of 'cuts'");
  f.read("micro_batches", kCount, p.micro_batches);
  f.read("bucket_mib", kPositive, p.bucket_mib);
  f.read("timeout", kPositive, p.timeout);
  return p;
}

Settings read_settings(Fields& f) {
  Settings s;
  if (const JsonField loss = f.take("loss"))
    s.loss = read_object(loss.json(), "the loss", read_loss);
  s.output = f.string("output").value_or("");
  s.extra_outputs = f.strings("extra_outputs").value_or(Strings());
  if (const JsonField head = f.take("head"))
    s.head = read_object(head.json(), "the head", read_head);
  if (const JsonField lora = f.take("lora"))
    s.lora = read_object(lora.json(), "the adapter", read_lora);
  s.quantize = f.string("quantize");
  require(!s.head || !s.predicts_tokens(), "the loss next_token takes no head; leave that out");
  s.trainable = f.strings("trainable");
  s.frozen = f.strings("frozen").value_or(Strings());
  if (const JsonField given = f.take("optimizer"))
    s.optimizer = read_object(given.json(), "the optimizer", read_optimizer);
  if (const JsonField given = f.take("schedule"))
    s.schedule = read_object(given.json(), "the schedule", read_schedule);
  s.max_gradient_norm = f.number("max_grad_norm", kPositive);
  f.read("accumulation_steps", kCount, s.accumulation_steps);
  read_precision(f, s);
  f.read("recompute", s.recomputes);
  if (const JsonField gradients = f.take("gradients")) {
    constexpr std::string_view kForm = "an object from operators' names to operators' names";
    gradients.expect(gradients.json().is_object(), kForm);
    for (const auto& [op, gradient] : gradients.json().members()) {
      gradients.expect(gradient.is_string(), kForm);
      s.gradients[op] = gradient.string();
    }
  }
  if (const JsonField given = f.take("parallel"))
    s.parallel = read_object(given.json(), "the parallel settings", read_parallel);
  return s;
}

/// Adds each number, string and flag within `value` to `given`, under a path such as "loss/type".
void flatten(const Json& value, const std::string& path,
             std::map<std::string, std::string>& given) {
  const std::string prefix = path.empty() ? "" : path + "/";
  for (const auto& [key, member] : value.members()) flatten(member, prefix + key, given);
  for (size_t i = 0; i < value.items().size(); ++i)
    flatten(value.items()[i], prefix + std::to_string(i), given);
  if (!value.is_null() && !value.is_object() && !value.is_list()) given[path] = value.dump();
}

}  // namespace

Settings parse_settings(std::string_view json) {
  const Json object = Json::parse_object(json, "the settings");
  Settings settings = read_object(object, "the settings", read_settings);
  flatten(object, "", settings.given);
  return settings;
}

}  // namespace onward::training
