#include "runtime/feeds.h"

#include "base/error.h"

namespace onward {
namespace {

void check_dtype(const Tensor& tensor, DType expected) {
  if (tensor.dtype() == expected) return;
  fail(ErrorCode::kInvalidArgument, "expected element type {}, got {}; convert it to {}", expected,
       tensor.dtype(), expected);
}

void check_map(const Map& map, const Type& type) {
  check_dtype(map.keys, type.key);
  check_dtype(map.values, type.dtype);
  require(map.keys.size() == map.values.size(), "expected a value for each key");
}

void check_shape(const Port& port, const Shape& shape) {
  if (port.accepts(shape)) return;
  if (shape.size() != port.shape->size()) {
    fail(ErrorCode::kInvalidArgument, "expected rank {}, with shape {}, got rank {}, with shape {}",
         port.shape->size(), port.shape_text(), shape.size(), shape);
  }
  fail(ErrorCode::kInvalidArgument, "expected shape {}, got {}", port.shape_text(), shape);
}

void check(const Port& port, const Datum& value) {
  const Type& type = port.type;
  if (type.optional && value.is_none()) return;
  if (type.kind == Kind::kTensor) {
    check_dtype(value.tensor(), type.dtype);
    check_shape(port, value.tensor().shape());
  } else if (type.kind == Kind::kMap) {
    check_map(value.map(), type);
  } else {
    for (const Datum& item : value.sequence()) {
      if (type.kind == Kind::kSequence) check_dtype(item.tensor(), type.dtype);
      if (type.kind == Kind::kSequenceOfMaps) check_map(item.map(), type);
    }
  }
}

}  // namespace

void check_feed(const Port& port, const Datum& value) {
  with_context([&] { check(port, value); }, [&] { return text("input '{}'", port.name); });
}

void complete_feeds(const std::vector<Port>& ports, bool with_defaults,
                    std::vector<const Datum*>& arguments, std::vector<Datum>& storage) {
  Strings missing;
  size_t kept = 0;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    if (port.default_value && !with_defaults) continue;
    if (arguments[i] == nullptr) {
      if (!port.default_value && !port.type.optional) {
        missing.push_back(text("'{}' ({}, {})", port.name, port.type, port.shape_text()));
      }
      storage.reserve(ports.size());
      arguments[i] = &storage.emplace_back(port.default_value ? *port.default_value : Datum());
    }
    arguments[kept++] = arguments[i];
  }
  arguments.resize(kept);
  if (!missing.empty()) {
    fail(ErrorCode::kInvalidArgument, "required inputs are missing: {}", join(missing));
  }
}

}  // namespace onward
