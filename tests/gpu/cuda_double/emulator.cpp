#include "emulator.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "base/system/shared_library.h"
#include "block.h"

namespace onward::gpu::cuda::fake {
namespace {

namespace fs = std::filesystem;

/// Undefined behaviour that a GPU would pass over is a trap here.
void compile(const fs::path& source, const fs::path& library) {
  const std::array arguments = {
      COMPILER,
      "-std=c++17",
      "-O1",
      "-w",
      "-shared",
      "-fPIC",
      "-nostartfiles",
      "-ffp-contract=off",
      "-fsanitize=alignment,bounds,integer-divide-by-zero,shift,signed-integer-overflow",
      "-fsanitize-undefined-trap-on-error",
      "-include",
      SHIM,
      "-fno-strict-aliasing",
      "-xc++",
      source.c_str(),
      "-o",
      library.c_str(),
      static_cast<const char*>(nullptr)};
  pid_t child = 0;
  int status = 0;
  expect(posix_spawn(&child, COMPILER, nullptr, nullptr, const_cast<char**>(arguments.data()),
                     environ) == 0 &&
             waitpid(child, &status, 0) == child && status == 0,
         "a kernel does not compile for the host");
}

}  // namespace

Emulator::Emulator(const std::string& name, std::string source) {
  const bool is_bfloat = source.find("#define IS_BFLOAT 1") != std::string::npos;
  source.insert(0, text("const bool kIsBfloat = {};", is_bfloat));
  source += text("ENTRY_POINTS({})\n", name);
  const fs::path library = fs::path(setting("DOUBLE_FOLDER")) /
                           text("{}-{:x}.so", name, std::hash<std::string>()(source));
  if (!fs::exists(library)) {
    const std::string draft = text("{}.{}", library.string(), getpid());
    std::ofstream(draft + ".cu") << source;
    compile(draft + ".cu", draft);
    fs::rename(draft, library);
  }
  const SharedLibrary loaded(library);
  thread_ = reinterpret_cast<decltype(thread_)>(loaded.find("thread"));
  for (const int* size = loaded.find<const int*()>("parameters")(); *size != 0; ++size)
    parameters_.push_back(*size);
  bound_ = loaded.find<uint32_t()>("bound")();
}

void Emulator::run(uint32_t blocks, uint32_t threads, const uint64_t* arguments) const {
  for (uint32_t block = 0; block < blocks; ++block) {
    run_block(threads, block % 2 == 1,
              [&](uint32_t thread, Wait wait) { thread_(arguments, block, thread, wait); });
  }
}

}  // namespace onward::gpu::cuda::fake
