#pragma once

#include "base/numbers/random.h"
#include "onnx/messages.h"
#include "training/settings.h"

namespace onward::training {

/// Adds pooling and a linear layer after output number `output`, which is `features` in the IR. The
/// result, "logits", becomes the only output. The nodes mean the same in every opset.
void add_head(onnx::ModelMessage& model, size_t output, const Value& features,
              const HeadSettings& head, RandomStream random);

}  // namespace onward::training
