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
typedef struct { float x[2 * LANES]; } fvec;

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
INLINE void vnarrow(float *p, vec a) { for (int i = 0; i < LANES; i++) p[i] = (float)a.x[i]; }
INLINE vec vset(double a) { EACH(vec, LANES, a); }
INLINE vec vadd(vec a, vec b) { EACH(vec, LANES, a.x[i] + b.x[i]); }
INLINE vec vsub(vec a, vec b) { EACH(vec, LANES, a.x[i] - b.x[i]); }
INLINE vec vmul(vec a, vec b) { EACH(vec, LANES, a.x[i] * b.x[i]); }
INLINE vec vdiv(vec a, vec b) { EACH(vec, LANES, a.x[i] / b.x[i]); }
INLINE vec vfma(vec a, vec b, vec c) { EACH(vec, LANES, a.x[i] * b.x[i] + c.x[i]); }
INLINE vec vmin(vec a, vec b) { EACH(vec, LANES, MIN(a.x[i], b.x[i])); }
INLINE vec vmax(vec a, vec b) { EACH(vec, LANES, MAX(a.x[i], b.x[i])); }
INLINE vec vor(vec a, vec b) { EACH(vec, LANES, from_bits(to_bits(a.x[i]) | to_bits(b.x[i]))); }
/* Move each lane's lowest twelve bits to its top. */
INLINE vec vexponent(vec a) { EACH(vec, LANES, from_bits(to_bits(a.x[i]) << 52)); }
INLINE double vsum(vec a) { return (a.x[0] + a.x[2]) + (a.x[1] + a.x[3]); }

/* Only sets of four lanes need these three. vstream stores past the cache, at an aligned address,
 * and vfence makes such stores visible to other threads. */
#define vstream vstore
#define vfence() ((void)0)
INLINE void vtranspose(vec *v) {
    const vec old[4] = {v[0], v[1], v[2], v[3]};
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) v[i].x[j] = old[j].x[i];
}

INLINE fvec fload(const float *p) { EACH(fvec, 2 * LANES, p[i]); }
INLINE void fstore(float *p, fvec a) { for (int i = 0; i < 2 * LANES; i++) p[i] = a.x[i]; }
INLINE fvec fset(float a) { EACH(fvec, 2 * LANES, a); }
INLINE fvec fmuladd(fvec a, fvec b, fvec c) { EACH(fvec, 2 * LANES, a.x[i] * b.x[i] + c.x[i]); }
INLINE fvec fleast(fvec a, fvec b) { EACH(fvec, 2 * LANES, MIN(a.x[i], b.x[i])); }
INLINE fvec fmost(fvec a, fvec b) { EACH(fvec, 2 * LANES, MAX(a.x[i], b.x[i])); }
/* Whether a >= b in any lane. */
INLINE int freaches(fvec a, fvec b) {
    int any = 0;
    for (int i = 0; i < 2 * LANES; i++) any |= a.x[i] >= b.x[i];
    return any;
}

#include "body/table.h"
