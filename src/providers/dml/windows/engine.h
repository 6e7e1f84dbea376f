#pragma once

#include "providers/dml/device/engine.h"
#include "providers/dml/windows/direct3d.h"

namespace onward::dml {

std::unique_ptr<Engine> make_engine(Direct3d device);

}  // namespace onward::dml
