#include "target.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "base/system/os.h"

namespace onward::fuzz {
namespace {

namespace fs = std::filesystem;

const Target& chosen_target() {
  static const Target target = [] {
    const std::string name = os::environment("ONWARD_FUZZ_TARGET");
    set_default_severity(Severity::kFatal);
    if (name == "checkpoint") return checkpoint_target();
    if (name == "config") return config_target();
    if (name == "graph") return graph_target();
    if (name == "model") return model_target();
    if (name == "safetensors") return safetensors_target();
    if (name == "table") return table_target();
    if (name == "tensor") return tensor_target();
    report(
        "set ONWARD_FUZZ_TARGET to checkpoint, config, graph, model, safetensors, table or tensor");
  }();
  return target;
}

std::string_view view(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Returns 0 if `make` fails, or its result does not fit.
size_t deliver(FunctionRef<std::string()> make, uint8_t* out, size_t room) {
  std::string made;
  if (!attempt([&] { made = make(); }) || made.size() > room) return 0;
  return made.copy(reinterpret_cast<char*>(out), room);
}

struct Folder {
  Folder() { fs::create_directories(path); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = fs::temp_directory_path() / text("onward-fuzz-{}", os::process_id());
};

}  // namespace

frontend::Options modest_options() {
  frontend::Options options;
  options.set_threads(1);
  options.set_memory_limit(size_t{4} << 20);
  return options;
}

RunOptions impatient() {
  return {.poll = [] { fail(ErrorCode::kFail, "the run was stopped"); }};
}

bool attempt(FunctionRef<void()> work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kFail) report_if_internal(error.what());
    return false;
  }
}

void report(std::string_view finding) {
  std::fputs(text("FINDING: {}\n", finding).c_str(), stderr);
  std::abort();
}

void report_if_internal(std::string_view failure) {
  if (failure.ends_with("please report this")) report(failure);
}

const fs::path& scratch_folder() {
  static const Folder folder;
  return folder.path;
}

fs::path scratch_file(std::string_view name, std::string_view contents) {
  fs::path path = scratch_folder() / name;
  fs::remove(path);  // Truncating a file makes some file systems write it out.
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

std::string contents_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace onward::fuzz

using namespace onward::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  attempt([&] { chosen_target().run(view(data, size)); });
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Hostile random(seed);
  const auto mutate = chosen_target().mutate;
  const size_t made = mutate != nullptr && !random.one_in(16)
                          ? deliver([&] { return mutate(view(data, size), random); }, data, room)
                          : 0;
  return made > 0 ? made : LLVMFuzzerMutate(data, size, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* a, size_t a_size, const uint8_t* b, size_t b_size,
                                 uint8_t* out, size_t room, unsigned seed) {
  Hostile random(seed);
  const auto cross = [&] {
    const std::string_view first = view(a, a_size);
    const std::string_view second = view(b, b_size);
    if (chosen_target().cross != nullptr) return chosen_target().cross(first, second, random);
    return std::string(first.substr(0, random.below(a_size + 1)))
        .append(second.substr(random.below(b_size + 1)));
  };
  return deliver(cross, out, room);
}
