// What the tables serve as a whole.
#pragma once

#include <string>
#include <vector>

#include "ort_api/abi/tables.h"

namespace onward::ort {

/// Lists the slots that only fail, as in "OrtApi::CreateOpaqueValue", in the tables' order.
std::vector<std::string> missing_functions();

}  // namespace onward::ort
