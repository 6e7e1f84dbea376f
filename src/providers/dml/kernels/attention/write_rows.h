// Writing to a paged cache. DirectML's scatter would copy the whole pool, so this copies the rows.
#pragma once

#include "providers/dml/device/device.h"
#include "runtime/kernel.h"

namespace onward::dml {

/// Gives the launch of ops::kWriteRows.
Launch write_rows(Setup& s, DmlDevice& device);

}  // namespace onward::dml
