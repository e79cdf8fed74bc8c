/* Sparse rows times narrow dense matrices, whose rows lie far apart and so are fetched ahead. */

enum { CELL = 8, CELLS_AHEAD = 64, SOLVED_AHEAD = 16 };

/* y += a x, for a few numbers. */
INLINE void add_short(double a, const double *x, double *y, eqk_size n) {
    eqk_size j = 0;
    for (; j + 4 <= n; j += 4) vstore(y + j, vfma(vset(a), vload(x + j), vload(y + j)));
    for (; j < n; j++) y[j] += a * x[j];
}

KERNEL void sparse_rows(const eqk_sparse *s, eqk_size n, const double *matrix, eqk_size ld,
                        eqk_size width, double *out, eqk_size ld_out) {
    const eqk_size *first = s->first, last = first[n] - 1;
    const int32_t *column = s->column;
    const double *value = s->value;
#define EACH_ENTRY(add) \
    for (const eqk_size stop = first[r + 1]; k < stop; k++) { \
        const double *row = matrix + column[k] * ld; \
        const double *later = matrix + column[MIN(k + 2 * SOLVED_AHEAD, last)] * ld; \
        PREFETCH(later); \
        PREFETCH(later + width - 1); \
        add; \
    }
    /* Up to eight sums stay in registers, some of them twice. */
    const eqk_size middle = width / 2;
    eqk_size r = 0, k = first[0];
    for (const eqk_size end = width - 1; r < n && width < 4; r++, out += ld_out) {
        double a = out[0], b = out[middle], c = out[end];
        EACH_ENTRY((a += value[k] * row[0], b += value[k] * row[middle], c += value[k] * row[end]))
        out[0] = a, out[middle] = b, out[end] = c;
    }
    for (const eqk_size end = width - 4; r < n && width <= 8; r++, out += ld_out) {
        vec a = vload(out), b = vload(out + end);
        EACH_ENTRY((a = vfma(vset(value[k]), vload(row), a),
                    b = vfma(vset(value[k]), vload(row + end), b)))
        vstore(out, a), vstore(out + end, b);
    }
    for (; r < n; r++, out += ld_out) EACH_ENTRY(add_short(value[k], row, out, width))
#undef EACH_ENTRY
}

KERNEL void scatter_rows(const eqk_sparse *s, const double *z, eqk_size n, eqk_size ld,
                         eqk_size width, double *table) {
    const eqk_size *first = s->first, last = first[n] - 1;
    const int32_t *column = s->column;
    const double *value = s->value;
    for (eqk_size r = 0; r < n; r++)
        for (eqk_size k = first[r]; k < first[r + 1]; k++) {
            const double *coming = table + column[MIN(k + 2 * SOLVED_AHEAD, last)] * (width + 1);
            PREFETCH_NEAR(coming);
            PREFETCH_NEAR(coming + width);
            double *sums = table + column[k] * (width + 1);
            if (value[k] == 0) continue;
            add_short(value[k], z + r * ld, sums, width);
            sums[width] += value[k] * value[k];
        }
}

KERNEL int mirrored_cells(const eqk_csr *a, eqk_size first, double *cells, eqk_size n) {
    const int32_t *column = a->column;
    const double *value = a->value;
    for (eqk_size r = 0; r < a->n_rows; r++) {
        double *own = cells + (first + r) * CELL;
        const vec x = vload(own);
        vec dot = vset(0);
        for (eqk_size k = a->start[r], end = a->start[r + 1]; k < end; k++) {
            if ((size_t)column[k] >= (size_t)n) return 1;
            double *cell = cells + (eqk_size)column[k] * CELL;
            const vec by = vset(value[k]);
            dot = vfma(by, vload(cell), dot);
            vstore(cell + 4, vfma(by, x, vload(cell + 4)));
        }
        vstore(own + 4, vadd(vload(own + 4), dot));
    }
    return 0;
}

KERNEL int gram_cells(const eqk_csr *a, double sign, double *cells, eqk_size n) {
    const int32_t *column = a->column;
    const double *value = a->value;
    const eqk_size last = a->n_entries - 1;
    for (eqk_size r = 0; r < a->n_rows; r++) {
        const eqk_size start = a->start[r], end = a->start[r + 1];
        vec dot = vset(0);
        for (eqk_size k = start; k < end; k++) {
            if ((size_t)column[k] >= (size_t)n) return 1;
            PREFETCH((uintptr_t)cells + (uintptr_t)column[MIN(k + CELLS_AHEAD, last)] * 8 * CELL);
            dot = vfma(vset(value[k]), vload(cells + (eqk_size)column[k] * CELL), dot);
        }
        dot = vmul(dot, vset(sign));
        for (eqk_size k = start; k < end; k++) {
            double *product = cells + (eqk_size)column[k] * CELL + 4;
            vstore(product, vfma(vset(value[k]), dot, vload(product)));
        }
    }
    return 0;
}

KERNEL int substitute(const eqk_csr *factor, const double *scale, eqk_size count, int backward,
                      double *x, eqk_size width) {
    const int32_t *row = factor->column;
    const double *value = factor->value;
    const eqk_size n = factor->n_rows, last = factor->n_entries - 1;
    for (eqk_size i = 0; i < count; i++) {
        const eqk_size j = backward ? count - 1 - i : i;
        double *own = x + j * width;
        for (eqk_size c = 0; c < width && !backward; c++) own[c] *= scale[j];
        for (eqk_size k = factor->start[j], end = factor->start[j + 1]; k < end; k++) {
            if (row[k] <= j || row[k] >= n) return 1;
            const eqk_size coming = backward ? MAX(k - CELLS_AHEAD, 0) : MIN(k + CELLS_AHEAD, last);
            PREFETCH((uintptr_t)x + (uintptr_t)row[coming] * 8 * (uintptr_t)width);
            if (backward) add_short(-value[k], x + row[k] * width, own, width);
            else add_short(-value[k], own, x + row[k] * width, width);
        }
        for (eqk_size c = 0; c < width && backward; c++) own[c] *= scale[j];
    }
    return 0;
}
