/* Splines, products of terms, and the moments of sparse rows. */

enum { PIECE_LOW, PIECE_HIGH, PIECE_ORIGIN, PIECE_COLUMN, PIECE_POWERS, PIECE_SIZE = 20 };

INLINE const double *search_pieces(const double *piece, eqk_size count, double x) {
    for (; count > 1; count -= count / 2) {
        const double *middle = piece + count / 2 * PIECE_SIZE;
        piece = x >= middle[PIECE_LOW] ? middle : piece;
    }
    return piece;
}

/* In three short loops, since one long chain of dependent steps would leave the processor idle. */
KERNEL void spline(const double *x, eqk_size n, const double *params, eqk_size pieces,
                   int32_t offset, const eqk_sparse *s, eqk_size slot) {
    const double start = params[0], density = params[1], *table = params + 2;
    const eqk_size *first = s->first;
    int32_t *RESTRICT column = s->column + slot;
    double *RESTRICT value = s->value + slot;
    double guess[EQK_MOST_ROWS], u[EQK_MOST_ROWS]; /* the guess is right for even knots */
    const double *piece[EQK_MOST_ROWS];
    for (eqk_size r = 0; r < n; r += 4) {
        const vec place = vfma(vsub(vload(x + r), vset(start)), vset(density), vset(1));
        vstore(guess + r, vmin(vmax(place, vset(0)), vset((double)(pieces - 1))));
    }
    /* How far any x lies outside its guessed piece. Only a block with such an x is searched. */
    vec below = vset(0), above = vset(-1);
    for (eqk_size r = 0; r < n; r += 4) {
        vec head[4];
        UNROLL for (int i = 0; i < 4; i++) {
            piece[r + i] = table + (eqk_size)guess[r + i] * PIECE_SIZE;
            head[i] = vload(piece[r + i]);
        }
        vtranspose(head);
        const vec at = vload(x + r);
        below = vmax(below, vsub(head[PIECE_LOW], at));
        above = vmax(above, vsub(at, head[PIECE_HIGH]));
        vstore(u + r, vmul(vsub(at, head[PIECE_ORIGIN]), vset(density)));
    }
    double gap[4];
    vstore(gap, above);
    const int guessed = vsum(below) == 0 && gap[0] < 0 && gap[1] < 0 && gap[2] < 0 && gap[3] < 0;
    if (!guessed)
        for (eqk_size r = 0; r < n; r++) {
            if (x[r] >= piece[r][PIECE_LOW] && x[r] < piece[r][PIECE_HIGH]) continue;
            piece[r] = search_pieces(table, pieces, x[r]);
            u[r] = (x[r] - piece[r][PIECE_ORIGIN]) * density;
        }
    for (eqk_size r = 0; r < n; r++) {
        const vec by = vset(u[r]);
        const double *p = piece[r] + PIECE_POWERS;
        const int32_t at = offset + (int32_t)piece[r][PIECE_COLUMN];
        const eqk_size entry = first[r];
        vstore(value + entry,
               vfma(vfma(vfma(vload(p), by, vload(p + 4)), by, vload(p + 8)), by, vload(p + 12)));
        for (int i = 0; i < 4; i++) column[entry + i] = at + i;
    }
}

KERNEL void cyclic(const double *x, eqk_size n, double period, int32_t size, int32_t offset,
                   const eqk_sparse *s, eqk_size slot) {
    static const double powers[16] = {-1. / 6, .5,     -.5,    1. / 6, .5,     -1,     .5,     0,
                                      -.5,     0,      .5,     0,      1. / 6, 4. / 6, 1. / 6, 0};
    const eqk_size *first = s->first;
    int32_t *RESTRICT column = s->column + slot;
    double *RESTRICT value = s->value + slot;
    double u[EQK_MOST_ROWS];
    for (eqk_size r = 0; r < n; r++) {
        const double rest = fabs(x[r]) < period ? x[r] : fmod(x[r], period);
        u[r] = (rest + (rest < 0 ? period : 0)) / period * size;
    }
    for (eqk_size r = 0; r < n; r++) {
        const int32_t piece = (int32_t)u[r]; /* `size` itself, if a remainder rounded up */
        const vec by = vset(u[r] - piece);
        const eqk_size entry = first[r];
        vec sum = vload(powers);
        UNROLL for (int i = 4; i < 16; i += 4) sum = vfma(sum, by, vload(powers + i));
        vstore(value + entry, vmax(sum, vset(0)));
        for (int i = 0; i < 4; i++) {
            const int32_t past = piece - size + i;
            column[entry + i] = offset + past + (past < 0 ? size : 0);
        }
    }
}

/* Backwards through a, so that a row can grow in place. */
INLINE int multiply_entries(eqk_sparse a, eqk_size count_a, eqk_sparse b, eqk_size count_b,
                            int32_t size_b, int32_t offset, eqk_size n, eqk_sparse out) {
    int flawed = 0;
    for (eqk_size r = 0; r < n; r++) {
        const eqk_size from_a = a.first[r], from_b = b.first[r], to = out.first[r];
        vec zeros = vset(0); /* 0 x is NaN unless x is finite */
        double zero = 0;
        for (eqk_size i = count_a - 1; i >= 0; i--) {
            const double left = a.value[from_a + i], *right = b.value + from_b;
            double *value = out.value + to + i * count_b;
            eqk_size j = 0;
            for (; j + 4 <= count_b; j += 4) {
                const vec product = vmul(vset(left), vload(right + j));
                vstore(value + j, product);
                zeros = vfma(product, vset(0), zeros);
            }
            for (; j < count_b; j++) {
                value[j] = left * right[j];
                zero += 0 * value[j];
            }
            if (out.column == NULL) continue;
            const int32_t start = offset + a.column[from_a + i] * size_b;
            const int32_t *RESTRICT within = b.column + from_b;
            int32_t *RESTRICT column = out.column + to + i * count_b;
            for (j = 0; j < count_b; j++) column[j] = start + within[j];
        }
        flawed |= vsum(zeros) + zero != 0;
    }
    return flawed;
}

KERNEL int kronecker(const eqk_sparse *a, eqk_size count_a, const eqk_sparse *b, eqk_size count_b,
                     int32_t size_b, int32_t offset, eqk_size n, const eqk_sparse *out) {
    /* Splines and categories get loops of a fixed length. */
    if (count_b == 4) return multiply_entries(*a, count_a, *b, 4, size_b, offset, n, *out);
    if (count_b == 1) return multiply_entries(*a, count_a, *b, 1, size_b, offset, n, *out);
    return multiply_entries(*a, count_a, *b, count_b, size_b, offset, n, *out);
}

INLINE void add_quad(double *to, double a, vec quad) { vstore(to, vfma(vset(a), quad, vload(to))); }

/* A quad's place in h straddles cache lines and overlaps its neighbours', which stalls stores. */
INLINE void hold(double *held, const double *value, double constant, double target) {
    const vec quad = vload(value);
    UNROLL for (int i = 0; i < 4; i++) add_quad(held + 4 * i, value[i], quad);
    add_quad(held + 16, constant, quad);
    add_quad(held + 20, target, quad);
}

/* h + h' counts a term's product with itself twice, so that goes in at half its size. */
KERNEL void release(double *held, double *h, eqk_size ldh) {
    for (eqk_size j = 1; j + 4 < ldh; j++) {
        const double *sums = held + j * EQK_HELD;
        for (int i = 0; i < 4; i++) add_quad(h + (j + i) * ldh + j, 0.5, vload(sums + 4 * i));
        add_quad(h + j, 1, vload(sums + 16));
        add_quad(h + (ldh - 1) * ldh + j, 1, vload(sums + 20));
    }
    memset(held, 0, ldh * EQK_HELD * sizeof(double));
}

KERNEL void sparse_gram(const eqk_sparse *sparse, const double *z, eqk_size n, eqk_size ld,
                        eqk_size width, const int32_t *place, double *h, eqk_size ldh,
                        double *held) {
    const eqk_sparse s = *sparse;
    if (s.quads == 1 && width == 2 && s.first[n] == 4 * n) { /* a lone spline has nothing else */
        for (eqk_size r = 0; r < n; r++, z += ld)
            hold(held + (eqk_size)s.column[4 * r] * EQK_HELD, s.value + 4 * r, z[0], z[1]);
        return;
    }
    for (eqk_size r = 0; r < n; r++, z += ld) {
        const int32_t *column = s.column + s.first[r];
        const double *value = s.value + s.first[r];
        const eqk_size singles = 4 * s.quads, count = s.first[r + 1] - s.first[r];
        for (eqk_size a = 0; a < singles; a += 4) {
            const vec quad = vload(value + a);
            double *to = h + column[a];
            hold(held + (eqk_size)column[a] * EQK_HELD, value + a, z[0], z[width - 1]);
            for (eqk_size d = 1; d < width - 1; d++) add_quad(to + place[d] * ldh, z[d], quad);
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
