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
#else
#define PREFETCH(address) __prefetch((const void *)(address))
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
#endif

#define RESTRICT __restrict
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
