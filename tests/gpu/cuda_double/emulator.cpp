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

void replace(std::string& source, std::string_view start, std::string_view replacement) {
  const size_t begin = source.find(start);
  expect(begin != std::string::npos, "the prelude's inline PTX has changed");
  source.replace(begin, source.find('\n', begin) - begin, replacement);
}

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
  replace(source, "asm(\"cvt.f32.f16", "x = __builtin_bit_cast(_Float16, bits);");
  replace(source, "asm(\"cvt.rn.f16.f32", "bits = __builtin_bit_cast(u16, (_Float16)x);");
  if (source.find("asm(") != std::string::npos)
    replace(source, "asm(\"lop3.b32 %0, %1, %2, %3, 0xEA;", "result = lop3(x, mask, bits, 0xEA);");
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
