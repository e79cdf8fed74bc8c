/* What compilers spell differently. The including file may first define ISA, a GCC target. */
#include <math.h>
#include <string.h>

#include "simd.h"

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define KERNEL static
#define INLINE static __forceinline
#define UNROLL
#if defined(EQK_X86)
#define PREFETCH(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#define PREFETCH_NEAR(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define PREFETCH(address) __prefetch((const void *)(address))
#define PREFETCH_NEAR PREFETCH
#endif
#else
#if defined(ISA)
#define KERNEL static __attribute__((target(ISA)))
#else
#define KERNEL static
#endif
#define INLINE KERNEL inline __attribute__((always_inline, unused))
#if defined(__clang__)
#define UNROLL /* Clang would obey before inlining, and leave a tile's sums in memory */
#else
#define UNROLL _Pragma("GCC unroll 8")
#endif
#define PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
#define PREFETCH_NEAR(address) __builtin_prefetch((const void *)(address), 0, 3) /* first cache */
#endif

#define RESTRICT __restrict
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

INLINE double half_to_double(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size;
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    else if (exponent == 0) size = fraction * 0x1p-24;
    else size = (fraction + 1024) * 0x1p-25 * (1 << exponent);
    return bits >> 15 ? -size : size;
}
