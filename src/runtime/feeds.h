// Checking what a caller feeds against what the model declares.
#pragma once

#include "graph/model.h"

namespace onward {

/// Throws, saying what was expected, unless `value` has the port's type and shape.
void check_feed(const Port& port, const Datum& value);

/// `arguments` has an entry for each port, null where it was not fed. Fills those in, keeping what
/// they point to in `storage`, or throws, naming all that are required. Unless `with_defaults` is
/// set, ports that have a default value are then taken out.
void complete_feeds(const std::vector<Port>& ports, bool with_defaults,
                    std::vector<const Datum*>& arguments, std::vector<Datum>& storage);

}  // namespace onward
