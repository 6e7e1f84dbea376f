#include "emulator.h"
#include "base/system/shared_library.h"

#include <spawn.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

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

/// A block's threads take turns, from one barrier to the next. The world's lock is held.
class Block {
 public:
  static void run(uint32_t threads, bool is_reversed,
                  FunctionRef<void(uint32_t, void (*)())> body) {
    static Block block;
    self = &block;
    block.body_ = &body;
    block.fibers_.resize(std::max<size_t>(block.fibers_.size(), threads));
    // Either order must do, so a race shows in every other block.
    const auto in_turn = [&](uint32_t i) { return is_reversed ? threads - 1 - i : i; };
    const bool waits = block.start(in_turn(0));
    for (uint32_t i = 1; i < threads; ++i) {
      waits ? expect(block.start(in_turn(i)), kDiverges)
            : body(in_turn(i), [] { misuse(kDiverges); });
    }
    for (bool goes_on = waits; goes_on;) {
      goes_on = block.resume(in_turn(0));
      for (uint32_t i = 1; i < threads; ++i) expect(block.resume(in_turn(i)) == goes_on, kDiverges);
    }
  }

 private:
  static constexpr const char* kDiverges = "not all threads of a block meet a barrier";

  struct Fiber {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(32 << 10);
  };

  // These two return whether the thread waits at a barrier.

  bool start(uint32_t thread) {
    Fiber& fiber = fibers_[thread];
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    fiber.context.uc_link = &scheduler_;
    makecontext(
        &fiber.context, [] { (*self->body_)(self->running_, wait); }, 0);
    return resume(thread);
  }

  bool resume(uint32_t thread) {
    running_ = thread;
    is_waiting_ = false;
    swapcontext(&scheduler_, &fibers_[thread].context);
    return is_waiting_;
  }

  static void wait() {
    self->is_waiting_ = true;
    swapcontext(&self->fibers_[self->running_].context, &self->scheduler_);
  }

  static inline Block* self = nullptr;
  const FunctionRef<void(uint32_t, void (*)())>* body_ = nullptr;
  std::vector<Fiber> fibers_;
  ucontext_t scheduler_ = {};
  uint32_t running_ = 0;
  bool is_waiting_ = false;
};

}  // namespace

Emulator::Emulator(const std::string& name, std::string source) {
  replace(source, "asm(\"cvt.f32.f16", "x = __builtin_bit_cast(_Float16, bits);");
  replace(source, "asm(\"cvt.rn.f16.f32", "bits = __builtin_bit_cast(u16, (_Float16)x);");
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
  parameters_ = loaded.find<const char*()>("parameters")();
  bound_ = loaded.find<uint32_t()>("bound")();
}

void Emulator::run(uint32_t blocks, uint32_t threads, const uint64_t* arguments) const {
  for (uint32_t block = 0; block < blocks; ++block) {
    Block::run(threads, block % 2 == 1, [&](uint32_t thread, void (*barrier)()) {
      thread_(arguments, block, thread, barrier);
    });
  }
}

}  // namespace onward::gpu::cuda::fake
