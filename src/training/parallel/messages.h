// Several tensors as one message.
#pragma once

#include <span>

#include "base/memory/datum.h"

namespace onward::training {

/// They are tensors on the host, and no strings.
Tensor pack(std::span<const Datum> tensors);
/// The results are views of the message.
std::vector<Datum> unpack(const Tensor& message);

}  // namespace onward::training
