/* The contract of the innermost loops.
 *
 * Each instruction set has one C file, which defines a small vector vocabulary (portable.c lists
 * it) and then includes body/table.h. That fills one eqk_simd table, and dispatch.c picks a table.
 *
 * Matrices are row-major. A block `z` is n rows, `ld` apart. `ld` is a multiple of the table's
 * `lanes`, the padding holds zeros, and the buffer has room for n rounded up to 8 rows.
 */
#ifndef EQK_SIMD_H
#define EQK_SIMD_H

#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#define EQK_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define EQK_ARM 1
#endif

#define EQK_HELD 24
#define EQK_MOST_ROWS 256 /* in a block */
/* In a larger block, the next block's input would leave the second cache before it was read. */
#define EQK_FETCHED_ENTRIES (24 << 10)

typedef ptrdiff_t eqk_size;

/* Some columns of the caller's array, as they lie in memory. */
typedef struct {
    const char *data;
    eqk_size row_stride, column_stride, columns; /* strides in bytes */
    int kind, itemsize, swapped;                 /* NumPy's dtype.kind: b, i, u or f */
} eqk_strip;

/* Memory to fetch while a tile computes: the next block of the input. */
typedef struct {
    uintptr_t address;
    eqk_size bytes;
} eqk_ahead;

/* A block's z before its shift, as doubles where they lie. The constant, the target and the zeros
 * that pad z to whole vectors are contiguous. The features are too, or else they lie side by side
 * in rows. */
typedef struct {
    const char **columns;
    eqk_size row_stride; /* of the features, in bytes */
    double *shift;
} eqk_source;

/* The non-zeros of a block's sparse terms. Row r is entries first[r] to first[r + 1], and opens
 * with `quads` runs of four neighbouring columns, from splines and products that end in one. Its
 * first `slots` entries, which include those, are there in every row. */
typedef struct {
    eqk_size *first;
    int32_t *column;
    double *value;
    eqk_size quads, slots;
} eqk_sparse;

/* A CSR matrix, whose starts rise within its entries, but whose indices are not yet checked. */
typedef struct {
    const int64_t *start;
    const int32_t *column;
    const double *value;
    eqk_size n_rows, n_entries;
} eqk_csr;

/* A product that passed the screen: its row, its query within the panel, and its rough key. */
typedef struct {
    int32_t row, query, key;
} eqk_hit;

/* The numbers of block.py's Link, and its LinkTotals. */
typedef struct {
    int likelihood, observed, has_y;
    double excess, low, high;
} eqk_link;
typedef struct {
    double deviance, squares, move;
    eqk_size n_deep, n_raised;
} eqk_totals;

/* A block's working model: in each array, a number for each row. */
typedef struct {
    double *y, *offset, *move; /* given. `move` is the step's change in eta; y is overwritten. */
    double *target, *weight;   /* given as eta less the offset and as the weight; made working */
    double *eta, *deviance, *score, *information; /* made. The last is scratch. */
    eqk_ahead ahead;
} eqk_rows;

/* Loops that are four doubles wide on every instruction set. */
typedef struct {
    /* Write each x's four B-splines at entry first[r] + slot; block.py describes `params`. */
    void (*spline)(const double *x, eqk_size n, const double *params, eqk_size pieces,
                   int32_t offset, const eqk_sparse *s, eqk_size slot);
    /* The same for `size` B-splines on even knots that wrap around a period. x must be finite. */
    void (*cyclic)(const double *x, eqk_size n, double period, int32_t size, int32_t offset,
                   const eqk_sparse *s, eqk_size slot);
    /* In each row, multiply each of a's first `count_a` entries by each of b's first `count_b`.
     * Columns i and j make offset + i size_b + j, unless out has no columns. out may be a.
     * Nonzero if any product is not finite. */
    int (*kronecker)(const eqk_sparse *a, eqk_size count_a, const eqk_sparse *b, eqk_size count_b,
                     int32_t size_b, int32_t offset, eqk_size n, const eqk_sparse *out);
    /* Add to h so that h + h' gains every product with a sparse factor. Column d of z is column
     * place[d] of h. A spline's products with itself, the constant and the target wait in `held`,
     * which has EQK_HELD aligned numbers for each column of h. */
    void (*gram)(const eqk_sparse *s, const double *z, eqk_size n, eqk_size ld, eqk_size width,
                 const int32_t *place, double *h, eqk_size ldh, double *held);
    /* Move what is held to h. */
    void (*release)(double *held, double *h, eqk_size ldh);
    /* As gather, for n >= 4 rows of four contiguous columns of floats or doubles. Meanwhile fetch
     * the rows that are `ahead` of those. */
    int (*interleave)(const char *const *columns, int itemsize, eqk_size n, const double *shift,
                      double *out, eqk_size ld, eqk_size ahead);
    /* Write a tile's columns as rows of out. It has at least four of each. Nonzero if any value is
     * not finite. */
    int (*turn)(const double *tile, eqk_size rows, eqk_size columns, eqk_size ld, double *out,
                eqk_size ld_out);
    /* Copy rows to memory that will not be read soon. Nonzero if any value is not finite. */
    int (*stream)(const double *tile, eqk_size rows, eqk_size columns, eqk_size ld, double *out,
                  eqk_size ld_out);
    /* Add each row's products with a and with b to out_a and out_b. */
    void (*dot_pairs)(const eqk_sparse *s, eqk_size n, const double *a, const double *b,
                      double *out_a, double *out_b);
    /* out += the sum of v[r] times row r, but that a quad at column j is added to held + 4 j. */
    void (*combine)(const eqk_sparse *s, eqk_size n, const double *v, double *out, double *held);
    /* Add each row times a matrix of this width to that row of out. */
    void (*rows)(const eqk_sparse *s, eqk_size n, const double *matrix, eqk_size ld, eqk_size width,
                 double *out, eqk_size ld_out);
    /* To the table's row for each entry, add the entry times its row of z, and then its square. */
    void (*scatter)(const eqk_sparse *s, const double *z, eqk_size n, eqk_size ld, eqk_size width,
                    double *table);
    /* Each of n cells has four numbers of x, and then four of a product. Add (a + a') x to that,
     * where a's rows begin at row `first`; or sign a' a x. Nonzero if an index is out of range. */
    int (*mirrored_cells)(const eqk_csr *a, eqk_size first, double *cells, eqk_size n);
    int (*gram_cells)(const eqk_csr *a, double sign, double *cells, eqk_size n);
    /* Solve in place by the first `count` columns of a sparse factor, or by their transpose.
     * Nonzero unless their rows lie below the diagonal. */
    int (*substitute)(const eqk_csr *factor, const double *scale, eqk_size count, int backward,
                      double *x, eqk_size width);
} eqk_quad;

typedef struct {
    const char *name;
    eqk_size lanes; /* doubles in a vector */
    eqk_size panel; /* doubles across a register tile */
    eqk_size screen_panel; /* queries across the screen's */
    const eqk_quad *quad;

    /* out = rows first to first + n of the strip, less shift. Nonzero if any is not finite. */
    int (*gather)(const eqk_strip *strip, eqk_size first, eqk_size n, const double *shift,
                  double *out, eqk_size ld);
    /* out = the weights' roots. Return the sum of the positive weights' logarithms. */
    double (*roots)(double *weight, eqk_size n, double *out);
    /* Multiply row r by factor[r]. */
    void (*scale_rows)(double *z, eqk_size n, eqk_size ld, const double *factor);
    /* Widen low and high to cover row r, wherever weight[r] > 0. */
    void (*extent)(const double *z, eqk_size n, eqk_size ld, const double *weight, double *low,
                   double *high);

    /* Add z'z to the lower triangle of g (ld by ld). Entries above the diagonal are scratch. */
    void (*gram)(const double *z, eqk_size n, eqk_size ld, eqk_size width, double *g,
                 eqk_ahead ahead);
    /* The same for wide blocks, with g's rows `ldg` apart, and nothing written above its diagonal.
     * `packed` is scratch as large as z. NULL where there are too few registers to beat BLAS.
     * Given a source, of n >= 4 rows, read that and not z; nonzero if any of it is not finite. */
    int (*packed_gram)(const double *z, const eqk_source *source, eqk_size n, eqk_size ld,
                       eqk_size width, double *g, eqk_size ldg, double *packed, eqk_ahead ahead);
    /* Add t'z to g (rows `ld` apart), for `count` columns of a block t and `width` of z. Both
     * counts are rounded up to whole tiles, of 4 and of `lanes`, and the excess is scratch. */
    void (*cross)(const double *t, eqk_size ldt, eqk_size count, const double *z, eqk_size n,
                  eqk_size ld, eqk_size width, double *g, eqk_ahead ahead);
    /* Add each column's sum of squares to out, for `width` rounded up to `lanes`. */
    void (*squares)(const double *z, eqk_size n, eqk_size ld, eqk_size width, double *out);
    /* out[r] = z[r] . v, each summed in one fixed order. */
    void (*dots)(const double *z, eqk_size n, eqk_size ld, const double *v, double *out);
    /* The same for rows first to first + n of a strip of neighbouring floats, less shift. Unless
     * `sums` is NULL, add those rows to it. A value that is not finite spoils its row's product. */
    void (*dots_in_place)(const eqk_strip *strip, eqk_size first, eqk_size n, const double *shift,
                          const double *v, double *out, double *sums);
    /* out += the sum of v[r] z[r]. */
    void (*combine)(const double *z, eqk_size n, eqk_size ld, const double *v, double *out);
    /* y += a x, for any n. */
    void (*axpy)(double a, const double *x, double *y, eqk_size n);
    /* z times one packed panel b (depth by `panel`), of which `columns` matter. Store the
     * product in out (`panel` apart) or, if `square`, add its squares to out (`lanes` apart). */
    void (*product)(const double *z, eqk_size n, eqk_size ld, const double *b, eqk_size depth,
                    eqk_size columns, int square, double *out, eqk_ahead ahead);
    /* Solve l x = b in place, for a lower triangle of order n whose entry (i, j) is at
     * l + i down + j across. `columns` is a multiple of `lanes`. Any step may be negative. */
    void (*solve)(const double *l, eqk_size down, eqk_size across, eqk_size n, double *b,
                  eqk_size ldb, eqk_size columns);

    /* out (n by size) = the sum over c of x[c] b[c], or of (x[c] - b[c])^2 scale^2 if `distance`.
     * `size` is a multiple of 8. */
    void (*arguments)(const double *x, eqk_size n, eqk_size d, const double *b, eqk_size size,
                      int distance, double scale, double *out);
    /* In place, on a multiple of 8 values: exp(scale x), or 1 / (1 + that) if `logistic`. */
    void (*exponential)(double *x, eqk_size n, double scale, int logistic);
    /* The same for scale cos(x). */
    void (*cosines)(double *x, eqk_size n, double scale);
    /* The same for sin(2 pi x / period) at even places, and its cos at odd ones. */
    void (*harmonics)(double *x, eqk_size n, double period);

    /* out_a[r] = (z[r] - centre) . a, and likewise for b, for n rounded up to `lanes`. */
    void (*dot_pairs)(const double *z, eqk_size n, eqk_size ld, const double *centre,
                      const double *a, const double *b, double *out_a, double *out_b);
    /* The same for a multiple of 8 rows of a strip of 8 or more neighbouring floats or doubles. */
    void (*dot_pairs_in_place)(const eqk_strip *strip, eqk_size first, eqk_size n,
                               const double *centre, const double *a, const double *b,
                               double *out_a, double *out_b, eqk_ahead ahead);
    /* As combine, for such rows less shift. */
    void (*combine_in_place)(const eqk_strip *strip, eqk_size first, eqk_size n,
                             const double *shift, const double *v, double *out, eqk_ahead ahead);
    /* Make the rows' working model, and add to the totals. Nonzero if a target is not finite. */
    int (*working)(const eqk_link *link, const eqk_rows *rows, eqk_size n, eqk_totals *totals);

    /* As gram, in double-double. `norms` is scratch of length ld. */
    void (*precise_gram)(const double *z, eqk_size n, eqk_size ld, eqk_size width, double *hi,
                         double *lo, double *norms);
    /* As cross, in double-double. `norms` is scratch of length ld + ldt. */
    void (*precise_cross)(const double *t, eqk_size ldt, eqk_size count, const double *z,
                          eqk_size n, eqk_size ld, eqk_size width, double *hi, double *lo,
                          double *norms);
    /* As squares, in double-double. */
    void (*precise_squares)(const double *z, eqk_size n, eqk_size ld, eqk_size width, double *hi,
                            double *lo);
    /* As quad->gram, in double-double. */
    void (*precise_sparse_gram)(const eqk_sparse *s, const double *z, eqk_size n, eqk_size ld,
                                eqk_size width, const int32_t *place, double *hi, double *lo,
                                eqk_size ldh);
    /* y += a x, all in double-double. */
    void (*precise_axpy)(double a_hi, double a_lo, const double *x_hi, const double *x_lo,
                         double *y_hi, double *y_lo, eqk_size n);

    /* out = z balance scale, to the nearest integers. Return the largest norm of a row before
     * rounding; if that does not fit in 16 bits, `out` is arbitrary. */
    double (*narrow)(const double *z, eqk_size n, eqk_size ld, const double *balance, double scale,
                     int16_t *out);
    /* The same for rows as dots_in_place takes them. The norm may be somewhat too large. */
    double (*narrow_in_place)(const eqk_strip *strip, eqk_size first, eqk_size n,
                              const double *shift, const double *balance, double scale,
                              int16_t *out, eqk_size ld, double *sums);
    /* Multiply such rows by `columns` queries, packed as `pairs` by `screen_panel` by 2. List the
     * products, or their magnitudes, that exceed their query's bar; return how many. */
    eqk_size (*screen)(const int16_t *rows, eqk_size n, eqk_size ld, const int16_t *queries,
                       eqk_size pairs, eqk_size columns, int magnitude, const int32_t *bar,
                       eqk_hit *hits, eqk_ahead ahead);
} eqk_simd;

/* The i-th table that this processor can run, best first, or NULL after the last. */
const eqk_simd *eqk_supported(int i);

#endif
