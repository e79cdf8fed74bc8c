/* Ask the processor and the operating system which instruction sets may run. */
#include "simd.h"

extern const eqk_simd eqk_portable;

#if defined(EQK_X86)
extern const eqk_simd eqk_avx2, eqk_avx512;

#if defined(_MSC_VER)
#include <immintrin.h>
#include <intrin.h>
static void ask(int leaf, int registers[4]) { __cpuidex(registers, leaf, 0); }
static unsigned saved_state(void) { return (unsigned)_xgetbv(0); }
#else
#include <cpuid.h>
static void ask(int leaf, int registers[4]) {
    __cpuid_count(leaf, 0, registers[0], registers[1], registers[2], registers[3]);
}
static unsigned saved_state(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

/* 512 for AVX-512F and BW, 256 for AVX2 with FMA and F16C, else 0. */
static int vector_bits(void) {
    const int fma_osxsave_avx_f16c = 1 << 12 | 1 << 27 | 1 << 28 | 1 << 29;
    const int avx2 = 1 << 5, avx512f_bw = 1 << 16 | 1 << 30;
    const unsigned ymm = 0x06, zmm = 0xe6;
    int registers[4];
    ask(0, registers);
    if (registers[0] < 7) return 0;
    ask(1, registers);
    if ((registers[2] & fma_osxsave_avx_f16c) != fma_osxsave_avx_f16c) return 0;
    ask(7, registers);
    if (!(registers[1] & avx2) || (saved_state() & ymm) != ymm) return 0;
#if defined(EQK_EMULATE_AVX512)
    return 512;
#endif
    return (registers[1] & avx512f_bw) == avx512f_bw && (saved_state() & zmm) == zmm ? 512 : 256;
}
#elif defined(EQK_ARM)
extern const eqk_simd eqk_neon;
#endif

const eqk_simd *eqk_supported(int i) {
    const eqk_simd *tables[3];
    int count = 0;
#if defined(EQK_X86)
    const int bits = vector_bits();
    if (bits >= 512) tables[count++] = &eqk_avx512;
    if (bits >= 256) tables[count++] = &eqk_avx2;
#elif defined(EQK_ARM)
    tables[count++] = &eqk_neon;
#endif
    tables[count++] = &eqk_portable;
    return i < count ? tables[i] : NULL;
}
