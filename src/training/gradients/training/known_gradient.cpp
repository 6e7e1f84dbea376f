#include "ops/training/training.h"
#include "training/gradients/backward.h"

namespace onward::training {

void add_training_gradients(Gradients& gradients) {
  gradients[ops::kKnownGradient] = {.rule =
                                        [](const Backward& g) {
                                          g.give(0, g.dy());
                                          g.give(1, g.x(2) * g.dy().cast(g.x(2)->dtype()));
                                        },
                                    .inputs = 2};
}

}  // namespace onward::training
