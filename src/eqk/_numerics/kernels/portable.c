/* Plain C. It runs anywhere, and is the reference for the vocabulary of the other sets. */
#include "compiler.h"

#define NAME "portable"
#define TABLE eqk_portable
#define QUAD eqk_portable_quad
#define LANES 4
#define TILE_VECS 1 /* vectors across a register tile of four rows */
#define TILE_ROWS 4 /* of the tiles that may have more: 4 or 8 */
#define SCREEN_VECS 1 /* vectors across the screen's tile: 1 or 2 */
#define FUSED 0     /* whether vfma rounds once */

typedef struct { double x[LANES]; } vec;
typedef struct { int32_t x[2 * LANES]; } ivec, isum;

#define EACH(type, count, value) \
    type r; \
    for (int i = 0; i < (count); i++) r.x[i] = (value); \
    return r

INLINE uint64_t to_bits(double x) { uint64_t b; memcpy(&b, &x, 8); return b; }
INLINE double from_bits(uint64_t b) { double x; memcpy(&x, &b, 8); return x; }

/* Loads and stores need no alignment at all. */
INLINE vec vload(const void *p) { vec r; memcpy(&r, p, sizeof r); return r; }
INLINE void vstore(double *p, vec a) { for (int i = 0; i < LANES; i++) p[i] = a.x[i]; }
INLINE vec vwiden(const void *p) { float f[LANES]; memcpy(f, p, sizeof f); EACH(vec, LANES, f[i]); }
INLINE vec vhalves(const void *p) {
    uint16_t bits[LANES];
    memcpy(bits, p, sizeof bits);
    EACH(vec, LANES, half_to_double(bits[i]));
}
/* Store the nearest integers, or anything if they do not fit. */
INLINE void vnarrow(int16_t *p, vec a) {
    for (int i = 0; i < LANES; i++) p[i] = (int16_t)to_bits(a.x[i] + 0x1.8p52);
}
INLINE vec vset(double a) { EACH(vec, LANES, a); }
INLINE vec vadd(vec a, vec b) { EACH(vec, LANES, a.x[i] + b.x[i]); }
INLINE vec vsub(vec a, vec b) { EACH(vec, LANES, a.x[i] - b.x[i]); }
INLINE vec vmul(vec a, vec b) { EACH(vec, LANES, a.x[i] * b.x[i]); }
INLINE vec vdiv(vec a, vec b) { EACH(vec, LANES, a.x[i] / b.x[i]); }
INLINE vec vsqrt(vec a) { EACH(vec, LANES, sqrt(a.x[i])); }
INLINE vec vfma(vec a, vec b, vec c) { EACH(vec, LANES, a.x[i] * b.x[i] + c.x[i]); }
INLINE vec vmin(vec a, vec b) { EACH(vec, LANES, MIN(a.x[i], b.x[i])); }
INLINE vec vmax(vec a, vec b) { EACH(vec, LANES, MAX(a.x[i], b.x[i])); }
INLINE vec vor(vec a, vec b) { EACH(vec, LANES, from_bits(to_bits(a.x[i]) | to_bits(b.x[i]))); }
/* Move each lane's lowest twelve bits to its top. */
INLINE vec vexponent(vec a) { EACH(vec, LANES, from_bits(to_bits(a.x[i]) << 52)); }
/* Move its top twelve to its bottom. */
INLINE vec vtop(vec a) { EACH(vec, LANES, from_bits(to_bits(a.x[i]) >> 52)); }
/* x where a < b, and y elsewhere. */
INLINE vec vbelow(vec a, vec b, vec x, vec y) {
    EACH(vec, LANES, a.x[i] < b.x[i] ? x.x[i] : y.x[i]);
}
INLINE double vsum(vec a) { return (a.x[0] + a.x[2]) + (a.x[1] + a.x[3]); }

/* Only sets of four lanes need these three. vstream stores past the cache, at an aligned address,
 * and vfence makes such stores visible to other threads. Wider sets define vsums instead, which
 * puts the sum of each of LANES vectors in a lane. */
#define vstream vstore
#define vfence() ((void)0)
INLINE void vtranspose(vec *v) {
    const vec old[4] = {v[0], v[1], v[2], v[3]};
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) v[i].x[j] = old[j].x[i];
}

/* An ivec's lane is one integer, or two of 16 bits. An isum adds up the products of such pairs,
 * in any form that itotal turns into one integer a lane. */
INLINE ivec iload(const void *p) { ivec r; memcpy(&r, p, sizeof r); return r; }
INLINE void istore(int32_t *p, ivec a) { memcpy(p, &a, sizeof a); }
INLINE ivec iset(int32_t a) { EACH(ivec, 2 * LANES, a); }
INLINE isum imuladd(ivec a, ivec b, isum c) {
    int16_t x[4 * LANES], y[4 * LANES];
    memcpy(x, &a, sizeof x);
    memcpy(y, &b, sizeof y);
    EACH(isum, 2 * LANES, x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1] + c.x[i]);
}
INLINE ivec itotal(isum a) { return a; }
INLINE ivec imagnitude(ivec a) { EACH(ivec, 2 * LANES, MAX(a.x[i], -a.x[i])); }
INLINE ivec imost(ivec a, ivec b) { EACH(ivec, 2 * LANES, MAX(a.x[i], b.x[i])); }
/* Whether a > b in any lane. */
INLINE int iexceeds(ivec a, ivec b) {
    int any = 0;
    for (int i = 0; i < 2 * LANES; i++) any |= a.x[i] > b.x[i];
    return any;
}

#include "body/table.h"
