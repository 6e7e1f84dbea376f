#pragma once

#include "providers/cpu/isa.h"
#include "runtime/provider.h"

namespace onward::cpu {

std::shared_ptr<const Provider> make_provider(const Isa& isa = default_isa());

}  // namespace onward::cpu
