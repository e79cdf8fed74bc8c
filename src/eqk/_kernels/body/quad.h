/* Splines, and the moments of sparse rows. */

enum { PIECE_LOW, PIECE_HIGH, PIECE_ORIGIN, PIECE_COLUMN, PIECE_POWERS, PIECE_SIZE = 20 };

KERNEL void spline(const double *x, eqk_size n, const double *params, eqk_size pieces,
                   int32_t offset, const eqk_sparse *s, eqk_size slot) {
    const double start = params[0], density = params[1], *table = params + 2;
    const double last = (double)(pieces - 1);
    const eqk_size *first = s->first;
    int32_t *RESTRICT column = s->column + slot;
    double *RESTRICT value = s->value + slot;
    for (eqk_size r = 0; r < n; r++) {
        /* The guess is right for evenly spaced knots. */
        double guess = (x[r] - start) * density + 1;
        guess = MAX(guess, 0);
        const double *piece = table + (eqk_size)MIN(guess, last) * PIECE_SIZE;
        if (x[r] < piece[PIECE_LOW] || x[r] >= piece[PIECE_HIGH]) {
            piece = table;
            for (eqk_size count = pieces; count > 1; count -= count / 2) {
                const double *middle = piece + count / 2 * PIECE_SIZE;
                piece = x[r] >= middle[PIECE_LOW] ? middle : piece;
            }
        }
        const vec u = vset((x[r] - piece[PIECE_ORIGIN]) * density);
        const double *p = piece + PIECE_POWERS;
        const int32_t at = offset + (int32_t)piece[PIECE_COLUMN];
        vstore(value + first[r],
               vfma(vfma(vfma(vload(p), u, vload(p + 4)), u, vload(p + 8)), u, vload(p + 12)));
        for (int i = 0; i < 4; i++) column[first[r] + i] = at + i;
    }
}

INLINE void add_quad(double *to, double a, vec quad) { vstore(to, vfma(vset(a), quad, vload(to))); }

/* h + h' counts a term's product with itself twice, so that goes in at half its size. */
INLINE void sparse_gram_rows(eqk_sparse s, const double *z, eqk_size n, eqk_size ld,
                             eqk_size width, const int32_t *place, double *h, eqk_size ldh) {
    for (eqk_size r = 0; r < n; r++, z += ld) {
        const int32_t *column = s.column + s.first[r];
        const double *value = s.value + s.first[r];
        const eqk_size singles = 4 * s.quads, count = s.first[r + 1] - s.first[r];
        for (eqk_size a = 0; a < singles; a += 4) {
            const vec quad = vload(value + a), half = vmul(quad, vset(0.5));
            double *to = h + column[a], *own = to + column[a] * ldh;
            for (eqk_size d = 0; d < width; d++) add_quad(to + place[d] * ldh, z[d], quad);
            UNROLL for (int i = 0; i < 4; i++) add_quad(own + i * ldh, value[a + i], half);
            for (eqk_size b = a + 4; b < singles; b += 4) {
                double *other = to + column[b] * ldh;
                UNROLL for (int i = 0; i < 4; i++) add_quad(other + i * ldh, value[b + i], quad);
            }
            for (eqk_size b = singles; b < count; b++)
                add_quad(to + column[b] * ldh, value[b], quad);
        }
        for (eqk_size a = singles; a < count; a++) {
            const double single = value[a];
            double *to = h + column[a] * ldh;
            for (eqk_size d = 0; d < width; d++) to[place[d]] += single * z[d];
            to[column[a]] += 0.5 * single * single;
            for (eqk_size b = a + 1; b < count; b++) to[column[b]] += single * value[b];
        }
    }
}

KERNEL void sparse_gram(const eqk_sparse *s, const double *z, eqk_size n, eqk_size ld,
                        eqk_size width, const int32_t *place, double *h, eqk_size ldh) {
    /* Without dense terms, z holds just the constant and the target. */
    if (width == 2) sparse_gram_rows(*s, z, n, ld, 2, place, h, ldh);
    else sparse_gram_rows(*s, z, n, ld, width, place, h, ldh);
}
