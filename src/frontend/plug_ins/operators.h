// Operators that come as the C tables of onward/operator.h.
#pragma once

#include <onward/operator.h>

#include <filesystem>

#include "frontend/plug_ins/calls.h"
#include "runtime/user_operators.h"

namespace onward::frontend {

/// Takes over the duty to call `release`, even if it throws.
UserOperator adopt_operator(const OnwardOperator& table);

/// Returns the operators of a shared library, which then stays loaded.
std::vector<UserOperator> load_operators(const std::filesystem::path& library);

}  // namespace onward::frontend
