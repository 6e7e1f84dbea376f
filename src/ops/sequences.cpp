#include "ops/families.h"

namespace onward::ops {

void define_sequences(OpRegistry&) {}

}  // namespace onward::ops
