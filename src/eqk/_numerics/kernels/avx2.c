/* AVX2 with FMA: a 4 by 12 tile and its operands fill the sixteen registers. */
#include "simd.h"

#if defined(EQK_X86)
#include <immintrin.h>
#define ISA "avx2,fma,f16c"
#include "compiler.h"

#define NAME "avx2"
#define TABLE eqk_avx2
#define QUAD eqk_avx2_quad
#define LANES 4
#define TILE_VECS 3
#define TILE_ROWS 4
#define SCREEN_VECS 2
#define FUSED 1

typedef __m256d vec;
typedef __m256i ivec;

#define vload(p) _mm256_loadu_pd((const double *)(p))
#define vstore _mm256_storeu_pd
#define vstream _mm256_stream_pd
#define vfence _mm_sfence
#define vwiden(p) _mm256_cvtps_pd(_mm_loadu_ps((const float *)(p)))
#define vhalves(p) _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const __m128i *)(p))))
#define vset _mm256_set1_pd
#define vadd _mm256_add_pd
#define vsub _mm256_sub_pd
#define vmul _mm256_mul_pd
#define vdiv _mm256_div_pd
#define vsqrt _mm256_sqrt_pd
#define vfma _mm256_fmadd_pd
#define vmin _mm256_min_pd
#define vmax _mm256_max_pd
#define vor _mm256_or_pd
#define vexponent(a) _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(a), 52))
#define vtop(a) _mm256_castsi256_pd(_mm256_srli_epi64(_mm256_castpd_si256(a), 52))
#define vbelow(a, b, x, y) _mm256_blendv_pd(y, x, _mm256_cmp_pd(a, b, _CMP_LT_OQ))
INLINE double vsum(vec a) {
    const __m128d pair = _mm_add_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
    return _mm_cvtsd_f64(_mm_add_sd(pair, _mm_unpackhi_pd(pair, pair)));
}
INLINE void vtranspose(vec *v) {
    const vec a = _mm256_unpacklo_pd(v[0], v[1]), b = _mm256_unpackhi_pd(v[0], v[1]);
    const vec c = _mm256_unpacklo_pd(v[2], v[3]), d = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_permute2f128_pd(a, c, 0x20);
    v[1] = _mm256_permute2f128_pd(b, d, 0x20);
    v[2] = _mm256_permute2f128_pd(a, c, 0x31);
    v[3] = _mm256_permute2f128_pd(b, d, 0x31);
}

INLINE void vnarrow(int16_t *p, vec a) {
    const __m128i whole = _mm256_cvtpd_epi32(a);
    _mm_storel_epi64((__m128i *)p, _mm_packs_epi32(whole, whole));
}

#define iload(p) _mm256_loadu_si256((const __m256i *)(p))
#define istore(p, a) _mm256_storeu_si256((__m256i *)(p), a)
#define iset _mm256_set1_epi32
#define imagnitude _mm256_abs_epi32
#define imost _mm256_max_epi32
#define iexceeds(a, b) _mm256_movemask_epi8(_mm256_cmpgt_epi32(a, b))
#if defined(__GNUC__) /* GCC copies a sum at every step unless its type says how wide a lane is */
typedef int32_t isum __attribute__((vector_size(32)));
#define imuladd(a, b, c) ((isum)_mm256_madd_epi16(a, b) + (c))
#define itotal(a) (ivec)(a)
#else
typedef ivec isum;
#define imuladd(a, b, c) _mm256_add_epi32(_mm256_madd_epi16(a, b), c)
#define itotal(a) (a)
#endif

#include "body/table.h"
#endif
