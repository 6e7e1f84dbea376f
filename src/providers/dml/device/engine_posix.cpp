// The tests link an interpreter in the place of this file.

#include "base/system/shared_library.h"
#include "providers/dml/device/engine.h"

namespace onward::dml {

std::vector<Adapter> find_adapters(std::vector<std::string>&) {
  throw Unavailable{"DirectML needs Windows", "use CUDA or OpenCL here"};
}

}  // namespace onward::dml
