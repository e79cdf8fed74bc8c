/* AVX2 with FMA: a 4 by 12 tile and its operands fill the sixteen registers. */
#include "simd.h"

#if defined(EQK_X86)
#include <immintrin.h>
#define ISA "avx2,fma"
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
typedef __m256 fvec;

#define vload(p) _mm256_loadu_pd((const double *)(p))
#define vstore _mm256_storeu_pd
#define vstream _mm256_stream_pd
#define vfence _mm_sfence
#define vwiden(p) _mm256_cvtps_pd(_mm_loadu_ps((const float *)(p)))
#define vnarrow(p, a) _mm_storeu_ps(p, _mm256_cvtpd_ps(a))
#define vset _mm256_set1_pd
#define vadd _mm256_add_pd
#define vsub _mm256_sub_pd
#define vmul _mm256_mul_pd
#define vdiv _mm256_div_pd
#define vfma _mm256_fmadd_pd
#define vmin _mm256_min_pd
#define vmax _mm256_max_pd
#define vor _mm256_or_pd
#define vexponent(a) _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(a), 52))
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

#define fload _mm256_loadu_ps
#define fstore _mm256_storeu_ps
#define fset _mm256_set1_ps
#define fmuladd _mm256_fmadd_ps
#define fleast _mm256_min_ps
#define fmost _mm256_max_ps
#define freaches(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GE_OQ))

#include "body/table.h"
#endif
