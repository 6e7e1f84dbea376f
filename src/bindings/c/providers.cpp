#include "bindings/c/api.h"
#include "ort_api/plug_ins/libraries.h"
#include "providers/builtin.h"

using namespace onward;

OnwardStatus onward_register_provider_library(const char* path) {
  return c::guarded(
      [&] { ort::register_provider_library(c::given_text(path, "path"), c::given_path(path)); });
}

OnwardStatus onward_check_provider(const char* name) {
  return c::guarded([&] {
    const std::string own = c::given_text(name, "name");
    provider_registry().listing(own).require_working(own);
  });
}
