#include "training/parallel/agreement.h"

#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/memory/file.h"

namespace onward::training {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string fingerprint_of(const LossSettings& loss) {
  if (loss.path.empty()) return text("{:x}", mix(0, loss.bytes));
  const auto file = map_file(loss.path);
  return text("{:x}", mix(0, {static_cast<const char*>(file->handle()), file->size()}));
}

/// What is easiest to act on comes first.
OrderedJson describe(const Recipe& recipe) {
  OrderedJson facts;
  for (const auto& [path, value] : recipe.settings.given) {
    if (path != "loss/path" && path != "parallel/timeout")
      facts[text("the setting '{}'", path)] = value;
  }
  facts["the precision"] = to_string(recipe.settings.precision);
  Strings providers;
  for (const auto& provider : recipe.config.providers) providers.emplace_back(provider->name());
  facts["the providers"] = join(providers);
  facts["the optimization level"] = std::to_string(static_cast<int>(recipe.config.level));
  facts["the disabled rules"] =
      join(Strings(recipe.config.disabled_rules.begin(), recipe.config.disabled_rules.end()));
  for (const Weight& weight : recipe.model.weights()) {
    facts[text("the weight '{}'", weight.name)] =
        text("{} of shape {}", weight.stored_dtype, weight.shape);
  }
  facts["the model's nodes and constants, by their hash"] =
      text("{:x}", recipe.model.fingerprint());
  facts["the loss's graph, by its hash"] = fingerprint_of(recipe.settings.loss);
  return facts;
}

}  // namespace

void require_agreement(Job& job, const Recipe& recipe) {
  if (job.size() == 1) return;
  const std::string own =
      describe(recipe).dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  const Strings hashes = job.exchange(std::to_string(mix(0, own)));
  const auto other =
      std::ranges::find_if(hashes, [&](const auto& each) { return each != hashes[0]; });
  if (other == hashes.end()) return;

  const auto rank = other - hashes.begin();
  const Strings texts = job.exchange(job.rank() == 0 || job.rank() == rank ? own : "");
  const std::array both = {OrderedJson::parse(texts[0]), OrderedJson::parse(texts[rank])};
  for (const OrderedJson& facts : both) {
    for (const auto& item : facts.items()) {
      const std::string first = both[0].value(item.key(), "none");
      const std::string second = both[1].value(item.key(), "none");
      require(first == second,
              "the ranks disagree on {}: rank 0 has {}, and rank {} has {}; give all the same "
              "model and settings",
              item.key(), first, rank, second);
    }
  }
  fail(ErrorCode::kInvalidArgument,
       "ranks 0 and {} have their weights in different orders; give all the same model", rank);
}

}  // namespace onward::training
