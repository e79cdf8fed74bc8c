/* NEON. A vector is a pair of registers, so the 32 hold the same 4 by 12 tile as AVX2. */
#include "simd.h"

#if defined(EQK_ARM)
#include <arm_neon.h>

#include "compiler.h"

#define NAME "neon"
#define TABLE eqk_neon
#define QUAD eqk_neon_quad
#define LANES 4
#define TILE_VECS 3
#define TILE_ROWS 4
#define SCREEN_VECS 1
#define FUSED 1

typedef struct { float64x2_t l, h; } vec;
typedef struct { int32x4_t l, h; } ivec;
typedef struct { ivec l, h; } isum; /* the two products of a pair stay apart */

#define PAIR(type, low, high) \
    type r; \
    r.l = (low); \
    r.h = (high); \
    return r
#define BINARY(type, name, op) \
    INLINE type name(type a, type b) { PAIR(type, op(a.l, b.l), op(a.h, b.h)); }
#define OR(a, b) \
    vreinterpretq_f64_u64(vorrq_u64(vreinterpretq_u64_f64(a), vreinterpretq_u64_f64(b)))
#define TO_TOP(a) vreinterpretq_f64_u64(vshlq_n_u64(vreinterpretq_u64_f64(a), 52))
#define TO_BOTTOM(a) vreinterpretq_f64_u64(vshrq_n_u64(vreinterpretq_u64_f64(a), 52))

INLINE vec vload(const void *p) {
    const uint8_t *bytes = p;
    PAIR(vec, vreinterpretq_f64_u8(vld1q_u8(bytes)), vreinterpretq_f64_u8(vld1q_u8(bytes + 16)));
}
INLINE void vstore(double *p, vec a) { vst1q_f64(p, a.l); vst1q_f64(p + 2, a.h); }
#define vstream vstore
#define vfence() ((void)0)
INLINE vec vdoubles(float32x4_t f) {
    PAIR(vec, vcvt_f64_f32(vget_low_f32(f)), vcvt_high_f64_f32(f));
}
INLINE vec vwiden(const void *p) { return vdoubles(vreinterpretq_f32_u8(vld1q_u8(p))); }
INLINE vec vhalves(const void *p) {
    return vdoubles(vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(p))));
}
INLINE void vnarrow(int16_t *p, vec a) {
    vst1_s16(p, vmovn_s32(vmovn_high_s64(vmovn_s64(vcvtnq_s64_f64(a.l)), vcvtnq_s64_f64(a.h))));
}
INLINE vec vset(double a) { PAIR(vec, vdupq_n_f64(a), vdupq_n_f64(a)); }
BINARY(vec, vadd, vaddq_f64)
BINARY(vec, vsub, vsubq_f64)
BINARY(vec, vmul, vmulq_f64)
BINARY(vec, vdiv, vdivq_f64)
BINARY(vec, vmin, vminq_f64)
BINARY(vec, vmax, vmaxq_f64)
BINARY(vec, vor, OR)
INLINE vec vsqrt(vec a) { PAIR(vec, vsqrtq_f64(a.l), vsqrtq_f64(a.h)); }
INLINE vec vfma(vec a, vec b, vec c) {
    PAIR(vec, vfmaq_f64(c.l, a.l, b.l), vfmaq_f64(c.h, a.h, b.h));
}
INLINE vec vexponent(vec a) { PAIR(vec, TO_TOP(a.l), TO_TOP(a.h)); }
INLINE vec vtop(vec a) { PAIR(vec, TO_BOTTOM(a.l), TO_BOTTOM(a.h)); }
INLINE vec vbelow(vec a, vec b, vec x, vec y) {
    PAIR(vec, vbslq_f64(vcltq_f64(a.l, b.l), x.l, y.l), vbslq_f64(vcltq_f64(a.h, b.h), x.h, y.h));
}
INLINE double vsum(vec a) { return vaddvq_f64(vaddq_f64(a.l, a.h)); }
INLINE vec vevens(float64x2_t a, float64x2_t b, float64x2_t c, float64x2_t d) {
    PAIR(vec, vzip1q_f64(a, b), vzip1q_f64(c, d));
}
INLINE vec vodds(float64x2_t a, float64x2_t b, float64x2_t c, float64x2_t d) {
    PAIR(vec, vzip2q_f64(a, b), vzip2q_f64(c, d));
}
INLINE void vtranspose(vec *v) {
    const vec a = v[0], b = v[1], c = v[2], d = v[3];
    v[0] = vevens(a.l, b.l, c.l, d.l);
    v[1] = vodds(a.l, b.l, c.l, d.l);
    v[2] = vevens(a.h, b.h, c.h, d.h);
    v[3] = vodds(a.h, b.h, c.h, d.h);
}

INLINE ivec iload(const void *p) {
    const uint8_t *bytes = p;
    PAIR(ivec, vreinterpretq_s32_u8(vld1q_u8(bytes)), vreinterpretq_s32_u8(vld1q_u8(bytes + 16)));
}
INLINE void istore(int32_t *p, ivec a) { vst1q_s32(p, a.l); vst1q_s32(p + 4, a.h); }
INLINE ivec iset(int32_t a) { PAIR(ivec, vdupq_n_s32(a), vdupq_n_s32(a)); }
INLINE ivec add_products(int32x4_t a, int32x4_t b, ivec c) {
    const int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(b);
    PAIR(ivec, vmlal_s16(c.l, vget_low_s16(x), vget_low_s16(y)), vmlal_high_s16(c.h, x, y));
}
INLINE isum imuladd(ivec a, ivec b, isum c) {
    PAIR(isum, add_products(a.l, b.l, c.l), add_products(a.h, b.h, c.h));
}
INLINE ivec itotal(isum a) { PAIR(ivec, vpaddq_s32(a.l.l, a.l.h), vpaddq_s32(a.h.l, a.h.h)); }
INLINE ivec imagnitude(ivec a) { PAIR(ivec, vabsq_s32(a.l), vabsq_s32(a.h)); }
BINARY(ivec, imost, vmaxq_s32)
INLINE int iexceeds(ivec a, ivec b) {
    return vmaxvq_u32(vorrq_u32(vcgtq_s32(a.l, b.l), vcgtq_s32(a.h, b.h))) != 0;
}

#include "body/table.h"
#endif
