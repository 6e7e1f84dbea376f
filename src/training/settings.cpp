#include "training/settings.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/system/path.h"

namespace onward::training {
namespace {

using Json = nlohmann::json;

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

/// Fields is a JSON object whose keys are taken one by one. Null stands for a key that is left out.
class Fields {
 public:
  /// A string stands for an object that has just that "type".
  Fields(const Json& object, std::string path)
      : object_(object.is_string() ? Json{{"type", object}} : object), path_(std::move(path)) {
    require(object_.is_object(), "expected {} to be an object, got {}", path_, object.dump());
  }

  const Json* take(const std::string& key) {
    known_.push_back(key);
    const auto it = object_.find(key);
    return it != object_.end() && !it->is_null() ? &*it : nullptr;
  }

  void expect(bool holds, const std::string& key, std::string_view wanted) const {
    if (holds) return;
    fail(ErrorCode::kInvalidArgument, "expected '{}' of {} to be {}, got {}", key, path_, wanted,
         object_.value(key, Json()).dump());
  }

  std::optional<double> number(const std::string& key, const Range& range) {
    const Json* value = take(key);
    if (value == nullptr) return std::nullopt;
    expect(is_in(*value, range), key, range.description);
    return value->get<double>();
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
    const Json* list = take(key);
    if (list == nullptr) return {};
    expect(list->is_array() && !list->empty() &&
               std::ranges::all_of(*list, [&](const Json& item) { return is_in(item, range); }),
           key, text("a list, each {}", range.description));
    return *list;
  }

  void read(const std::string& key, bool& target) {
    const Json* value = take(key);
    expect(value == nullptr || value->is_boolean(), key, "true or false");
    if (value != nullptr) target = *value;
  }

  std::optional<std::string> string(const std::string& key) {
    const Json* value = take(key);
    expect(value == nullptr || value->is_string(), key, "a string");
    return value != nullptr ? std::optional(value->get<std::string>()) : std::nullopt;
  }

  std::optional<Strings> strings(const std::string& key) {
    const Json* list = take(key);
    if (list == nullptr) return std::nullopt;
    if (list->is_string()) return Strings{list->get<std::string>()};
    expect(list->is_array() && std::ranges::all_of(*list, &Json::is_string), key,
           "a list of strings");
    return list->get<Strings>();
  }

  /// Returns the key's position among the options. The first is the default.
  template <class T = size_t>
  T choice(const std::string& key, const Strings& options) {
    const auto found = std::ranges::find(options, string(key).value_or(options[0]));
    expect(found != options.end(), key, "one of " + join(options));
    return static_cast<T>(found - options.begin());
  }

  void finish() const {
    for (const auto& item : object_.items()) {
      require(std::ranges::count(known_, item.key()) > 0, "there is no '{}' in {}; expected {}",
              item.key(), path_, join(known_));
    }
  }

 private:
  static bool is_in(const Json& value, const Range& range) {
    return value.is_number() && range.holds(value.get<double>());
  }

  Json object_;
  std::string path_;
  Strings known_;
};

template <class Read>
auto read_object(const Json& object, std::string path, const Read& read) {
  Fields fields(object, std::move(path));
  auto result = read(fields);
  fields.finish();
  return result;
}

LossSettings read_loss(Fields& f) {
  using enum LossSettings::Kind;
  LossSettings loss = {f.choice<LossSettings::Kind>(
      "type", {"output", "graph", "cross_entropy", "mse", "l1", "bce_with_logits"})};
  if (loss.kind == kGraph) loss.path = utf8_path(f.string("path").value_or(""));
  if (loss.kind != kCrossEntropy) return loss;
  loss.class_weights = f.numbers("class_weights", kNotNegative);
  f.read("ignore_index", kWhole, loss.ignore_index);
  if (const auto axis = f.number("axis", kWhole)) loss.axis = static_cast<int64_t>(*axis);
  return loss;
}

HeadSettings read_head(Fields& f) {
  return {static_cast<int64_t>(f.required("outputs", kCount)),
          f.choice<HeadSettings::Pooling>("pooling", {"mean", "first", "none"}), f.string("mask")};
}

void read_hyperparameters(Fields& f, OptimizerSettings::Kind kind, Hyperparameters& h) {
  f.read("lr", kNotNegative, h.rate);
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
  const Json* groups = f.take("groups");
  f.expect(groups == nullptr || groups->is_array(), "groups", "a list");
  for (const Json& each : groups != nullptr ? *groups : Json::array()) {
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
  const Json* scale = f.take("loss_scale");
  require(scale == nullptr || s.is_mixed(),
          "a loss scale is for mixed precision; set 'precision' to fp16");
  if (scale != nullptr && !scale->is_object()) {
    const double fixed = f.required("loss_scale", kPositive);
    s.loss_scale = {.initial = fixed, .least = fixed, .most = fixed};
  } else if (scale != nullptr || s.precision == DType::kFloat16) {
    s.loss_scale = read_object(scale != nullptr ? *scale : Json::object(), "the loss scale",
                               read_dynamic_scale);
  }
}

ParallelSettings read_parallel(Fields& f) {
  constexpr Range kStages = {"a whole number from 1 to a million",
                             [](double x) { return kCount.holds(x) && x <= 1e6; }};
  ParallelSettings p;
  f.read("shard_optimizer", p.shards_optimizer);
  const Json* cuts = f.take("cuts");
  for (const Json& cut : cuts != nullptr ? *cuts : Json::array()) {
    const Json names = cut.is_array() ? cut : Json::array({cut});
    f.expect(!names.empty() && std::ranges::all_of(names, &Json::is_string), "cuts",
             "a list, each a value's name or a list of names");
    p.cuts.push_back(names);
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
  if (const Json* loss = f.take("loss")) s.loss = read_object(*loss, "the loss", read_loss);
  s.output = f.string("output").value_or("");
  s.extra_outputs = f.strings("extra_outputs").value_or(Strings());
  if (const Json* head = f.take("head")) s.head = read_object(*head, "the head", read_head);
  s.trainable = f.strings("trainable");
  s.frozen = f.strings("frozen").value_or(Strings());
  if (const Json* given = f.take("optimizer"))
    s.optimizer = read_object(*given, "the optimizer", read_optimizer);
  if (const Json* given = f.take("schedule"))
    s.schedule = read_object(*given, "the schedule", read_schedule);
  s.max_gradient_norm = f.number("max_grad_norm", kPositive);
  f.read("accumulation_steps", kCount, s.accumulation_steps);
  read_precision(f, s);
  f.read("recompute", s.recomputes);
  if (const Json* gradients = f.take("gradients")) {
    f.expect(gradients->is_object() && std::ranges::all_of(*gradients, &Json::is_string),
             "gradients", "an object from operators' names to operators' names");
    s.gradients = *gradients;
  }
  if (const Json* given = f.take("parallel"))
    s.parallel = read_object(*given, "the parallel settings", read_parallel);
  return s;
}

}  // namespace

Settings parse_settings(std::string_view json) {
  const auto limit_depth = [](int depth, Json::parse_event_t, const Json&) {
    require(depth < 16, "the settings nest too deep");
    return true;
  };
  try {
    const Json object = Json::parse(json, limit_depth);
    Settings settings = read_object(object, "the settings", read_settings);
    const Json flat = object.flatten();
    for (const auto& item : flat.items()) {
      if (!item.value().is_null()) settings.given[item.key().substr(1)] = item.value().dump();
    }
    return settings;
  } catch (const Json::exception& error) {
    fail(ErrorCode::kInvalidArgument, "expected the settings to be JSON: {}", error.what());
  }
}

}  // namespace onward::training
