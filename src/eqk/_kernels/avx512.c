/* AVX-512F: a 4 by 24 tile. The four-wide loops are those of AVX2. */
#include "simd.h"

#if defined(EQK_X86)
#if defined(EQK_EMULATE_AVX512)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#define FUSED 0 /* SIMDe's multiply-add rounds twice */
#else
#include <immintrin.h>
#define ISA "avx512f,avx2,fma"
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
typedef __m512 fvec;

#define vload(p) _mm512_loadu_pd((const double *)(p))
#define vstore _mm512_storeu_pd
#define vset _mm512_set1_pd
#define vadd _mm512_add_pd
#define vsub _mm512_sub_pd
#define vmul _mm512_mul_pd
#define vdiv _mm512_div_pd
#define vfma _mm512_fmadd_pd
#define vmin _mm512_min_pd
#define vmax _mm512_max_pd
#define vor(a, b) \
    _mm512_castsi512_pd(_mm512_or_si512(_mm512_castpd_si512(a), _mm512_castpd_si512(b)))
#define vexponent(a) _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(a), 52))

/* These three are left to the compiler, so that emulation runs the code that ships. */
INLINE vec vwiden(const void *p) {
    float narrow[LANES];
    double wide[LANES];
    memcpy(narrow, p, sizeof narrow);
    for (int i = 0; i < LANES; i++) wide[i] = narrow[i];
    return vload(wide);
}
INLINE void vnarrow(float *p, vec a) {
    double x[LANES];
    vstore(x, a);
    for (int i = 0; i < LANES; i++) p[i] = (float)x[i];
}
INLINE double vsum(vec a) {
    double x[LANES];
    vstore(x, a);
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

#define fload _mm512_loadu_ps
#define fstore _mm512_storeu_ps
#define fset _mm512_set1_ps
#define fmuladd _mm512_fmadd_ps
#define fleast _mm512_min_ps
#define fmost _mm512_max_ps
#define freaches(a, b) _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ)

#include "body/table.h"
#endif
