/* Hides AVX-512 and VNNI from every library of a process, to measure what an AVX2 host would run. ONNX Runtime has no
 * switch for that. It needs Linux and the processor flag cpuid_fault: CPUID then traps, and is answered here.
 * See docs/performance.md for the command. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

/* In leaf 7: all of AVX-512 and AMX. In its subleaf 1: AVX-VNNI, bfloat16 and their successors. */
static const unsigned HIDDEN_B = 0xDC230000, HIDDEN_C = 0x00005842, HIDDEN_D = 0x03C0010C, HIDDEN_1A = 0x00A00030;

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (const unsigned char *)registers[REG_RIP];
    if (code[0] != 0x0F || code[1] != 0xA2) { /* a real fault */
        signal(SIGSEGV, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && subleaf == 0) b &= ~HIDDEN_B, c &= ~HIDDEN_C, d &= ~HIDDEN_D;
    if (leaf == 7 && subleaf == 1) a &= ~HIDDEN_1A, d = 0;
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSEGV, &action, NULL) || syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) {
        perror("cannot trap CPUID");
        exit(1);
    }
}
