#include "ops/families.h"

namespace onward::ops {

void define_images(OpRegistry&) {}

}  // namespace onward::ops
