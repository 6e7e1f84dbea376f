#include "base/system/subnormals.h"

namespace onward {
namespace {

#if defined(__x86_64__)
/// MXCSR's flush-to-zero and denormals-are-zero bits.
constexpr unsigned kFlushBits = 0x8040;
unsigned control_word() { return __builtin_ia32_stmxcsr(); }
void set_control_word(unsigned word) { __builtin_ia32_ldmxcsr(word); }
#elif defined(__aarch64__)
/// This is FPCR's flush-to-zero bit. The register's upper half is reserved.
constexpr unsigned kFlushBits = 1U << 24;
unsigned control_word() {
  unsigned long long word = 0;
  asm volatile("mrs %0, fpcr" : "=r"(word));
  return static_cast<unsigned>(word);
}
void set_control_word(unsigned long long word) { asm volatile("msr fpcr, %0" : : "r"(word)); }
#else
constexpr unsigned kFlushBits = 0;
unsigned control_word() { return 0; }
void set_control_word(unsigned) {}
#endif

/// Writing the register is slow, so it is left alone if it has these bits already.
void set_flush_bits(unsigned bits) {
  const unsigned word = control_word();
  if ((word & kFlushBits) != bits) set_control_word((word & ~kFlushBits) | bits);
}

}  // namespace

bool flushes_subnormals() { return (control_word() & kFlushBits) != 0; }

SubnormalScope::SubnormalScope(bool flushes) : outer_(control_word() & kFlushBits) {
  set_flush_bits(flushes ? kFlushBits : 0);
}

SubnormalScope::~SubnormalScope() { set_flush_bits(outer_); }

}  // namespace onward
