// Sessions, their ports and their traces.

#include "bindings/c/api.h"

using namespace onward;
using c::given;
using c::guarded;
using c::port_at;

namespace {

OnwardStatus open_session(FunctionRef<onnx::Source()> source, const OnwardOptions* options,
                          OnwardSession** session) {
  return guarded([&] {
    OnwardSession*& target = given(session, "session");
    target = new OnwardSession(source(), c::given_options(options));
  });
}

const Port& port_of(const OnwardPort* port) { return *reinterpret_cast<const Port*>(port); }

template <class T>
const T* declared(const OnwardPort* port, size_t axis) {
  const bool exists = port != nullptr && port_of(port).shape && axis < port_of(port).shape->size();
  return exists ? std::get_if<T>(&(*port_of(port).shape)[axis]) : nullptr;
}

}  // namespace

OnwardStatus onward_session_from_file(const char* path, const OnwardOptions* options,
                                      OnwardSession** session) {
  return open_session([&] { return onnx::Source(c::given_path(path)); }, options, session);
}

OnwardStatus onward_session_from_bytes(const void* data, size_t bytes, const OnwardOptions* options,
                                       OnwardSession** session) {
  return open_session([&] { return onnx::Source(c::given_bytes(data, bytes)); }, options, session);
}

void onward_session_destroy(OnwardSession* session) { delete session; }

size_t onward_session_input_count(const OnwardSession* session) {
  return session != nullptr ? session->engine().inputs().size() : 0;
}

size_t onward_session_output_count(const OnwardSession* session) {
  return session != nullptr ? session->engine().outputs().size() : 0;
}

const OnwardPort* onward_session_input(const OnwardSession* session, size_t index) {
  return session != nullptr ? port_at(session->engine().inputs(), index) : nullptr;
}

const OnwardPort* onward_session_output(const OnwardSession* session, size_t index) {
  return session != nullptr ? port_at(session->engine().outputs(), index) : nullptr;
}

const char* onward_session_metadata(const OnwardSession* session, const char* key) {
  if (session == nullptr || key == nullptr) return nullptr;
  for (const auto& [name, value] : session->engine().metadata().custom) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

const char* onward_port_name(const OnwardPort* port) {
  return port != nullptr ? port_of(port).name.c_str() : nullptr;
}

OnwardKind onward_port_kind(const OnwardPort* port) {
  if (port == nullptr) return ONWARD_NOTHING;
  const Kind kind = port_of(port).type.kind;
  return kind == Kind::kTensor ? ONWARD_TENSOR : kind == Kind::kMap ? ONWARD_MAP : ONWARD_SEQUENCE;
}

OnwardType onward_port_type(const OnwardPort* port) {
  return port != nullptr ? static_cast<OnwardType>(port_of(port).type.dtype) : 0;
}

int onward_port_is_optional(const OnwardPort* port) {
  return port != nullptr && (port_of(port).default_value || port_of(port).type.optional) ? 1 : 0;
}

int64_t onward_port_rank(const OnwardPort* port) {
  if (port == nullptr) return 0;
  return port_of(port).shape ? std::ssize(*port_of(port).shape) : -1;
}

int64_t onward_port_size(const OnwardPort* port, size_t axis) {
  const auto* size = declared<int64_t>(port, axis);
  return size != nullptr ? *size : port != nullptr ? -1 : 0;
}

const char* onward_port_axis_name(const OnwardPort* port, size_t axis) {
  const auto* name = declared<std::string>(port, axis);
  return name != nullptr ? name->c_str() : nullptr;
}

OnwardStatus onward_session_placement(const OnwardSession* session, size_t index,
                                      OnwardPlacement* placement) {
  return guarded([&] {
    const auto& all = given(session, "session").engine().placements();
    require(index < all.size(), "expected an index below {}, got {}", all.size(), index);
    const Placement& own = all[index];
    given(placement, "placement") = {own.node.c_str(), own.op.c_str(), own.provider.c_str(),
                                     own.reason.c_str()};
  });
}

size_t onward_session_placement_count(const OnwardSession* session) {
  return session != nullptr ? session->engine().placements().size() : 0;
}

OnwardStatus onward_session_end_profiling(const OnwardSession* session, const char* path) {
  return guarded([&] { given(session, "session").end_profiling(c::given_path(path)); });
}
