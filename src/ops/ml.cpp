#include "ops/families.h"

namespace onward::ops {

void define_ml(OpRegistry&) {}

}  // namespace onward::ops
