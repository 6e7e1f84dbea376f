#include "base/system/child_process.h"

namespace onward::os {

std::optional<std::string> in_child_process(FunctionRef<std::string()> work,
                                            std::chrono::milliseconds) {
  return work();
}

}  // namespace onward::os
