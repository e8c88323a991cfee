// Preloaded into a process on x86-64 Linux, it makes the processor look like one with AVX2 alone.
// The kernel turns each CPUID instruction into a fault, which is answered here. So every library
// that chooses its kernels at run time is held to AVX2 in the same way.
#if defined(__x86_64__) && defined(__linux__)
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <initializer_list>

namespace {

constexpr unsigned without(unsigned word, std::initializer_list<int> bits) {
  for (const int bit : bits) word &= ~(1U << bit);
  return word;
}

bool allow_cpuid(bool is_allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed ? 1 : 0) == 0;
}

void answer(int /*signal*/, siginfo_t* fault, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const instruction = reinterpret_cast<const void*>(registers[REG_RIP]);
  if (fault->si_code != SI_KERNEL || std::memcmp(instruction, "\x0F\xA2", 2) != 0) {
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto part = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, part, a, b, c, d);
  allow_cpuid(false);
  // These are the flags of AVX-512, AVX-VNNI, AVX10 and AMX.
  if (leaf == 7 && part == 0) {
    b = without(b, {16, 17, 21, 26, 27, 28, 30, 31});
    c = without(c, {1, 6, 11, 12, 14});
    d = without(d, {2, 3, 8, 22, 23, 24, 25});
  } else if (leaf == 7 && part == 1) {
    a = without(a, {4, 5});
    d = without(d, {19});
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void hide_avx512() {
  struct sigaction action {};
  action.sa_sigaction = answer;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  if (allow_cpuid(false)) return;
  std::perror("this processor cannot hide AVX-512");
  _exit(2);
}

}  // namespace
#else
#error "only x86-64 Linux can hide AVX-512"
#endif
