#include "quantization/sparing.h"

#include <cmath>

namespace onward::quantization {

Sparing::Sparing(const std::vector<Layer>& layers, const std::vector<Ladder>& ladders,
                 std::vector<Sensitivity> sensitivities, double loss)
    : rungs_(layers.size()) {
  double weights = 0;
  double work = 1;
  double unexplained = loss;
  double unmeasured = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    const std::vector<double>& losses = sensitivities[i].losses;
    weights += static_cast<double>(layers[i].weight_count());
    work += sensitivities[i].work;
    unexplained -= losses.empty() ? 0 : losses[0];
    unmeasured += losses.empty() && ladders[i].forms.size() > 1 ? 1 : 0;
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto& [losses, own_work] = sensitivities[i];
    const double size = static_cast<double>(layers[i].weight_count()) / weights;
    const double time = losses.empty() ? size : own_work / work;
    std::vector<Rung>& rungs = ladders_.emplace_back();
    for (const Form form : ladders[i].forms) {
      const bool is_original = form == Form::kOriginal;
      // Layers that could not be measured share the rest of the loss, and each rung quarters that.
      const double guess =
          is_original ? 0
                      : std::max(unexplained, loss / 10) / unmeasured / std::pow(4, rungs.size());
      const FormTraits traits = traits_of(form);
      rungs.push_back({losses.empty() ? guess : losses[rungs.size()],
                       traits.time * time + traits.size * size,
                       is_original && !rungs.empty() ? size : 0});
    }
  }
}

bool Sparing::reduce(double share) {
  const double wanted = share * total(&Rung::loss);
  bool has_moved = false;
  while ((!has_moved || total(&Rung::loss) > wanted) && move()) has_moved = true;
  return has_moved;
}

bool Sparing::move() {
  // Even the cheapest move makes the file less uniform, so it must gain something worth having.
  constexpr double kLeastCost = 1e-4;
  const double room = kMostSparedShare - total(&Rung::spared);
  double best = 0;
  std::pair<size_t, size_t> choice;
  for (size_t i = 0; i < ladders_.size(); ++i) {
    const Rung& now = ladders_[i][rungs_[i]];
    for (size_t rung = rungs_[i] + 1; rung < ladders_[i].size(); ++rung) {
      const Rung& next = ladders_[i][rung];
      const double worth = (now.loss - next.loss) / (next.cost - now.cost + kLeastCost);
      if (worth <= best || next.spared > room) continue;
      best = worth;
      choice = {i, rung};
    }
  }
  if (best == 0) return false;
  rungs_[choice.first] = choice.second;
  moves_.push_back(choice);
  return true;
}

std::vector<size_t> Sparing::rungs_after(size_t moves) const {
  std::vector<size_t> rungs(ladders_.size());
  for (const auto& [layer, rung] : std::span(moves_).first(moves)) rungs[layer] = rung;
  return rungs;
}

double Sparing::total(double Rung::*member) const {
  double sum = 0;
  for (size_t i = 0; i < ladders_.size(); ++i) sum += ladders_[i][rungs_[i]].*member;
  return sum;
}

}  // namespace onward::quantization
