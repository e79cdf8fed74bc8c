/* AVX-512F and BW: tiles of up to 8 by 24. The four-wide loops are those of AVX2. */
#include "simd.h"

#if defined(EQK_X86)
#if defined(EQK_EMULATE_AVX512)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#undef _mm512_madd_epi16 /* whose alias is misdeclared in SIMDe 0.7 */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define FUSED 0 /* SIMDe's multiply-add rounds twice */
#else
#include <immintrin.h>
#define ISA "avx512f,avx512bw,avx2,fma,f16c"
#define FUSED 1
#endif
#include "compiler.h"

#define NAME "avx512"
#define TABLE eqk_avx512
#define QUAD eqk_avx2_quad
#define LANES 8
#define TILE_VECS 3
#define TILE_ROWS 8
#define SCREEN_VECS 2

typedef __m512d vec;
typedef __m512i ivec;

#define vload(p) _mm512_loadu_pd((const double *)(p))
#define vstore _mm512_storeu_pd
#define vset _mm512_set1_pd
#define vadd _mm512_add_pd
#define vsub _mm512_sub_pd
#define vmul _mm512_mul_pd
#define vdiv _mm512_div_pd
#define vsqrt _mm512_sqrt_pd
#define vfma _mm512_fmadd_pd
#define vmin _mm512_min_pd
#define vmax _mm512_max_pd
#define vor(a, b) \
    _mm512_castsi512_pd(_mm512_or_si512(_mm512_castpd_si512(a), _mm512_castpd_si512(b)))
#define vexponent(a) _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(a), 52))
#define vtop(a) _mm512_castsi512_pd(_mm512_srli_epi64(_mm512_castpd_si512(a), 52))
#define vbelow(a, b, x, y) _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), y, x)

#if defined(EQK_EMULATE_AVX512) /* SIMDe lacks these conversions */
INLINE vec vwiden(const void *p) {
    float narrow[LANES];
    double wide[LANES];
    memcpy(narrow, p, sizeof narrow);
    for (int i = 0; i < LANES; i++) wide[i] = narrow[i];
    return vload(wide);
}
INLINE vec vhalves(const void *p) {
    uint16_t narrow[LANES];
    double wide[LANES];
    memcpy(narrow, p, sizeof narrow);
    for (int i = 0; i < LANES; i++) wide[i] = half_to_double(narrow[i]);
    return vload(wide);
}
#else
#define vwiden(p) _mm512_cvtps_pd(_mm256_loadu_ps((const float *)(p)))
#define vhalves(p) _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(p))))
#endif
INLINE double vsum(vec a) {
    double x[LANES];
    vstore(x, a);
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}
INLINE vec vadd_neighbours(vec a, vec b) {
    return vadd(_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b));
}
INLINE vec vadd_quarters(vec a, vec b) {
    const __m512i even = _mm512_set_epi64(13, 12, 9, 8, 5, 4, 1, 0);
    const __m512i odd = _mm512_set_epi64(15, 14, 11, 10, 7, 6, 3, 2);
    return vadd(_mm512_permutex2var_pd(a, even, b), _mm512_permutex2var_pd(a, odd, b));
}
INLINE vec vsums(vec *v) {
    return vadd_quarters(vadd_quarters(vadd_neighbours(v[0], v[1]), vadd_neighbours(v[2], v[3])),
                         vadd_quarters(vadd_neighbours(v[4], v[5]), vadd_neighbours(v[6], v[7])));
}

/* Adding 1.5 * 2^52 adds the nearest integer to that number's bits. */
INLINE void vnarrow(int16_t *p, vec a) {
    const vec large = vset(0x1.8p52);
    const __m512i whole =
        _mm512_sub_epi64(_mm512_castpd_si512(vadd(a, large)), _mm512_castpd_si512(large));
    _mm_storeu_si128((__m128i *)p, _mm512_cvtsepi64_epi16(whole));
}

#define iload(p) _mm512_loadu_si512((const void *)(p))
#define istore(p, a) _mm512_storeu_si512((void *)(p), a)
#define iset _mm512_set1_epi32
#define imagnitude _mm512_abs_epi32
#define imost _mm512_max_epi32
#define iexceeds _mm512_cmpgt_epi32_mask
#if defined(__GNUC__) /* GCC copies a sum at every step unless its type says how wide a lane is */
typedef int32_t isum __attribute__((vector_size(64)));
#define imuladd(a, b, c) ((isum)_mm512_madd_epi16(a, b) + (c))
#define itotal(a) (ivec)(a)
#else
typedef ivec isum;
#define imuladd(a, b, c) _mm512_add_epi32(_mm512_madd_epi16(a, b), c)
#define itotal(a) (a)
#endif

#include "body/table.h"
#endif
