#include "training/parallel/agreement.h"

#include <algorithm>

#include "base/hash.h"
#include "base/json.h"
#include "base/memory/file.h"

namespace onward::training {
namespace {

std::string fingerprint_of(const LossSettings& loss) {
  if (loss.path.empty()) return text("{:x}", mix(0, loss.bytes));
  const auto file = map_file(loss.path);
  return text("{:x}", mix(0, {static_cast<const char*>(file->handle()), file->size()}));
}

/// Lists the facts that all ranks must share, under "names" and "values". The names are in order,
/// and those that a user can most easily act on come first.
Json describe(const Recipe& recipe) {
  Json::List names;
  Json::Object values;
  const auto add = [&](const std::string& name, std::string_view value) {
    names.emplace_back(name);
    values[name] = value;
  };
  for (const auto& [path, value] : recipe.settings.given) {
    if (path != "loss/path" && path != "lora/path" && path != "lora/base_model" &&
        path != "parallel/timeout")
      add(text("the setting '{}'", path), value);
  }
  add("the precision", to_string(recipe.settings.precision));
  Strings providers;
  for (const auto& provider : recipe.config.providers) providers.emplace_back(provider->name());
  add("the providers", join(providers));
  add("the optimization level", std::to_string(static_cast<int>(recipe.config.level)));
  add("the disabled rules",
      join(Strings(recipe.config.disabled_rules.begin(), recipe.config.disabled_rules.end())));
  for (const Weight& weight : recipe.model.all_weights()) {
    add(text("the weight '{}'", weight.name),
        text("{} of shape {}", weight.stored_dtype, weight.shape));
  }
  add("the model's nodes and constants, by their hash", text("{:x}", recipe.model.fingerprint()));
  add("the loss's graph, by its hash", fingerprint_of(recipe.settings.loss));
  return Json::Object{{"names", names}, {"values", values}};
}

}  // namespace

void require_agreement(Job& job, const Recipe& recipe) {
  if (job.size() == 1) return;
  const std::string own = describe(recipe).dump();
  const Strings hashes = job.exchange(std::to_string(mix(0, own)));
  const auto other =
      std::ranges::find_if(hashes, [&](const auto& each) { return each != hashes[0]; });
  if (other == hashes.end()) return;

  const auto rank = other - hashes.begin();
  const Strings texts = job.exchange(job.rank() == 0 || job.rank() == rank ? own : "");
  const std::array both = {Json::parse_object(texts[0], "a rank's facts"),
                           Json::parse_object(texts[rank], "a rank's facts")};
  for (const Json& facts : both) {
    for (const Json& name : facts["names"].items()) {
      const std::string first = JsonField(both[0]["values"][name.string()]).string_or("none");
      const std::string second = JsonField(both[1]["values"][name.string()]).string_or("none");
      require(first == second,
              "the ranks disagree on {}: rank 0 has {}, and rank {} has {}; give all the same "
              "model and settings",
              name.string(), first, rank, second);
    }
  }
  fail(ErrorCode::kInvalidArgument,
       "ranks 0 and {} have their weights in different orders; give all the same model", rank);
}

}  // namespace onward::training
