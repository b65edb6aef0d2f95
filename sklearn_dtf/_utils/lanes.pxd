# Eight floats at a time, and an exponential and a logarithm that compilers can vectorise.
#
# A function declared as `cdef inline inlined f(...) noexcept nogil` returns nothing and is always
# inlined, so that it shares its caller's instruction set and sees its constant arguments.

# Its pragma must precede the functions below.
from sklearn_dtf._utils cimport simd  # no-cython-lint


cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    #if defined(__GNUC__) && !defined(DTF_PORTABLE)
    #define DTF_ALWAYS __attribute__((always_inline))
    typedef float dtf_lanes __attribute__((vector_size(32), aligned(4), may_alias));
    #define dtf_load(p) (*(const dtf_lanes *)(p))
    #define dtf_store(p, v) (*(dtf_lanes *)(p) = (v))
    #define dtf_add(a, b) ((a) + (b))
    #define dtf_subtract(a, b) ((a) - (b))
    #define dtf_multiply(a, b) ((a) * (b))
    #define dtf_divide(a, b) ((a) / (b))
    #define dtf_splat(s) ((float)(s) - (dtf_lanes){0})
    typedef int32_t dtf_mask __attribute__((vector_size(32)));
    #define dtf_absolute(a) ((dtf_lanes)((dtf_mask)(a) & 0x7fffffff))
    #define dtf_at_most(a, b) ((dtf_lanes)(((a) <= (b)) & (dtf_mask)dtf_splat(1)))
    #define dtf_minimum(a, b) __extension__({ \\
        dtf_lanes x_ = (a), y_ = (b); \\
        dtf_mask less_ = x_ < y_; \\
        (dtf_lanes)(((dtf_mask)x_ & less_) | ((dtf_mask)y_ & ~less_)); })
    #define dtf_first_lanes(n, a, b) __extension__({ \\
        dtf_mask first_ = (dtf_mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)(n); \\
        (dtf_lanes)(((dtf_mask)(a) & first_) | ((dtf_mask)(b) & ~first_)); })
    #if defined(__clang__)
    #define dtf_pick(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
    #else
    #define dtf_pick(a, b, ...) __builtin_shuffle(a, b, (dtf_mask){__VA_ARGS__})
    #endif
    #define dtf_least_lane(a) __extension__({ \\
        dtf_lanes v_ = (a); \\
        v_ = dtf_minimum(v_, dtf_pick(v_, v_, 4, 5, 6, 7, 0, 1, 2, 3)); \\
        v_ = dtf_minimum(v_, dtf_pick(v_, v_, 2, 3, 0, 1, 6, 7, 4, 5)); \\
        dtf_minimum(v_, dtf_pick(v_, v_, 1, 0, 3, 2, 5, 4, 7, 6))[0]; })
    /* Three rounds swap single floats, pairs, and halves. */
    static inline DTF_ALWAYS void dtf_transpose(
        const float *source, Py_ssize_t source_step, float *target, Py_ssize_t target_step
    ) {
        dtf_lanes one[8], two[8];
        for (int i = 0; i < 8; i += 2) {
            dtf_lanes a = dtf_load(source + i * source_step);
            dtf_lanes b = dtf_load(source + (i + 1) * source_step);
            one[i] = dtf_pick(a, b, 0, 8, 1, 9, 4, 12, 5, 13);
            one[i + 1] = dtf_pick(a, b, 2, 10, 3, 11, 6, 14, 7, 15);
        }
        for (int i = 0; i < 4; i++) {
            dtf_lanes a = one[i / 2 * 4 + i % 2], b = one[i / 2 * 4 + i % 2 + 2];
            two[2 * i] = dtf_pick(a, b, 0, 1, 8, 9, 4, 5, 12, 13);
            two[2 * i + 1] = dtf_pick(a, b, 2, 3, 10, 11, 6, 7, 14, 15);
        }
        for (int i = 0; i < 4; i++) {
            dtf_lanes a = two[i], b = two[i + 4];
            dtf_store(target + i * target_step, dtf_pick(a, b, 0, 1, 2, 3, 8, 9, 10, 11));
            dtf_store(target + (i + 4) * target_step, dtf_pick(a, b, 4, 5, 6, 7, 12, 13, 14, 15));
        }
    }
    #else
    #define DTF_ALWAYS
    typedef struct { float x[8]; } dtf_lanes;
    #define DTF_LANEWISE(signature, value) static inline dtf_lanes signature { \\
        dtf_lanes v; \\
        for (int i = 0; i < 8; i++) v.x[i] = (value); \\
        return v; }
    DTF_LANEWISE(dtf_load(const float *p), p[i])
    DTF_LANEWISE(dtf_splat(float s), s)
    DTF_LANEWISE(dtf_add(dtf_lanes a, dtf_lanes b), a.x[i] + b.x[i])
    DTF_LANEWISE(dtf_subtract(dtf_lanes a, dtf_lanes b), a.x[i] - b.x[i])
    DTF_LANEWISE(dtf_multiply(dtf_lanes a, dtf_lanes b), a.x[i] * b.x[i])
    DTF_LANEWISE(dtf_divide(dtf_lanes a, dtf_lanes b), a.x[i] / b.x[i])
    DTF_LANEWISE(dtf_absolute(dtf_lanes a), a.x[i] < 0 ? -a.x[i] : a.x[i])
    DTF_LANEWISE(dtf_at_most(dtf_lanes a, dtf_lanes b), a.x[i] <= b.x[i] ? 1.0f : 0.0f)
    DTF_LANEWISE(dtf_minimum(dtf_lanes a, dtf_lanes b), a.x[i] < b.x[i] ? a.x[i] : b.x[i])
    DTF_LANEWISE(dtf_first_lanes(Py_ssize_t n, dtf_lanes a, dtf_lanes b), i < n ? a.x[i] : b.x[i])
    static inline float dtf_least_lane(dtf_lanes a) {
        for (int i = 1; i < 8; i++) a.x[0] = a.x[i] < a.x[0] ? a.x[i] : a.x[0];
        return a.x[0];
    }
    static inline void dtf_store(float *p, dtf_lanes v) { memcpy(p, &v, sizeof v); }
    static inline void dtf_transpose(
        const float *source, Py_ssize_t source_step, float *target, Py_ssize_t target_step
    ) {
        for (int i = 0; i < 64; i++)
            target[i / 8 * target_step + i % 8] = source[i % 8 * source_step + i / 8];
    }
    #endif
    #define dtf_add_scaled(v, s, p) dtf_add(v, dtf_multiply(dtf_splat(s), dtf_load(p)))
    #define DTF_INLINED DTF_ALWAYS void
    #define DTF_LANES 8
    #define DTF_CASE(n, f, ...) case n: f(n, __VA_ARGS__); break;
    #define dtf_unrolled(n, f, ...) switch (n) { \\
        DTF_CASE(2, f, __VA_ARGS__) DTF_CASE(3, f, __VA_ARGS__) DTF_CASE(4, f, __VA_ARGS__) \\
        DTF_CASE(5, f, __VA_ARGS__) DTF_CASE(6, f, __VA_ARGS__) DTF_CASE(7, f, __VA_ARGS__) \\
        DTF_CASE(8, f, __VA_ARGS__) DTF_CASE(9, f, __VA_ARGS__) \\
        default: f(n, __VA_ARGS__); }
    #define dtf_add_lanes(p, q) dtf_store(p, dtf_add(dtf_load(p), dtf_load(q)))
    #if defined(__GNUC__)
    #define dtf_prefetch(p) __builtin_prefetch(p)
    #else
    #define dtf_prefetch(p) ((void)(p))
    #endif

    /* exp(-x) = 2^n exp(r) with |r| <= log(2) / 2. Adding 1.5 * 2^23 rounds to an integer. */
    static inline DTF_ALWAYS float dtf_decay(float x, float cut) {
        float shifted = 12582912.0f - x * 1.44269504f;
        float n = shifted - 12582912.0f;
        float r = (-x - n * 0.693359375f) + n * 2.12194440e-4f;
        float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720));
        float series = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * tail)));
        float power;
        uint32_t bits;
        memcpy(&bits, &shifted, 4);
        bits = (bits + 127u) << 23;
        memcpy(&power, &bits, 4);
        return x < cut ? series * power : 0.0f;
    }

    /* log(2^n m) with m within a factor sqrt(2) of 1, by the series of atanh. */
    static inline DTF_ALWAYS float dtf_log(float x) {
        uint32_t bits, n;
        float m, t, u;
        memcpy(&bits, &x, 4);
        n = (bits + 0x004afb0du) >> 23;
        bits -= (n - 127u) << 23;
        memcpy(&m, &bits, 4);
        t = (m - 1.0f) / (m + 1.0f);
        u = t * t;
        return ((int32_t)n - 127) * 0.693147181f
            + t * (2.0f + u * (2.0f / 3 + u * (2.0f / 5 + u * (2.0f / 7))));
    }
    """
    ctypedef void inlined "DTF_INLINED"
    ctypedef struct lanes "dtf_lanes":
        pass
    enum:
        LANES "DTF_LANES"
        MAX_CLASSES "256"
        # An energy so far above the least has probability 0, since denormal floats are slow.
        NEGLIGIBLE "36"

    lanes load "dtf_load"(const float* source) noexcept nogil
    void store "dtf_store"(float* target, lanes value) noexcept nogil
    lanes splat "dtf_splat"(float value) noexcept nogil
    lanes add "dtf_add"(lanes a, lanes b) noexcept nogil
    lanes subtract "dtf_subtract"(lanes a, lanes b) noexcept nogil
    lanes multiply "dtf_multiply"(lanes a, lanes b) noexcept nogil
    lanes divide "dtf_divide"(lanes a, lanes b) noexcept nogil
    lanes absolute "dtf_absolute"(lanes a) noexcept nogil
    lanes minimum "dtf_minimum"(lanes a, lanes b) noexcept nogil
    # The first n lanes of a, and the others of b
    lanes first_lanes "dtf_first_lanes"(Py_ssize_t n, lanes a, lanes b) noexcept nogil
    float least_lane "dtf_least_lane"(lanes a) noexcept nogil
    # 1 where a <= b, else 0
    lanes at_most "dtf_at_most"(lanes a, lanes b) noexcept nogil
    # value + scale * load(source)
    lanes add_scaled "dtf_add_scaled"(lanes value, float scale, const float* source) noexcept nogil
    void add_lanes "dtf_add_lanes"(float* target, const float* source) noexcept nogil
    # Of a square of 8 x 8 floats, whose rows are a step apart
    void transpose "dtf_transpose"(
        const float* source, Py_ssize_t source_step, float* target, Py_ssize_t target_step
    ) noexcept nogil
    # unrolled(K, f, ...) calls the inlined f(K, ...), with a constant K wherever the classes but
    # one fit a vector: loops that short cost as much to steer as to run. Takes C values only.
    void unrolled "dtf_unrolled"(Py_ssize_t n_classes, ...) noexcept nogil
    void prefetch "dtf_prefetch"(const void* address) noexcept nogil
    # exp(-x) for 0 <= x < cut <= 87, and 0 from there on
    float decay "dtf_decay"(float x, float cut) noexcept nogil
    # log(x) of a normal, positive x
    float logarithm "dtf_log"(float x) noexcept nogil


cdef inline float smallest(const float* values, Py_ssize_t n) noexcept nogil:
    """Return the least of ``n >= 1`` values, none of them NaN."""
    cdef Py_ssize_t k
    cdef float least = values[0]
    for k in range(1, n):
        least = min(least, values[k])
    return least


cdef inline Py_ssize_t in_squares(Py_ssize_t n) noexcept nogil:
    """Return how much of a side is transposed in squares, the last of which may overlap.

    A square costs about as much as three of its rows copied float by float.
    """
    return n if n > LANES and n % LANES >= 3 else n // LANES * LANES


cdef inline inlined copy_transposed(
    const float* source, Py_ssize_t source_step, float* target, Py_ssize_t target_step,
    Py_ssize_t n_rows, Py_ssize_t n_columns,
) noexcept nogil:
    """Write ``target[j, i] = source[i, j]``. The rows of each are a step apart.

    Nothing outside the two matrices is touched, and they must not overlap.
    """
    cdef Py_ssize_t down = in_squares(n_rows), across = in_squares(n_columns), i, j, top, left
    for i in range((down + LANES - 1) // LANES):
        top = min(i * LANES, down - LANES)
        for j in range((across + LANES - 1) // LANES):
            left = min(j * LANES, across - LANES)
            transpose(
                source + top * source_step + left, source_step,
                target + left * target_step + top, target_step,
            )
    for j in range(across, n_columns):
        for i in range(down):
            target[j * target_step + i] = source[i * source_step + j]
    for i in range(down, n_rows):
        for j in range(n_columns):
            target[j * target_step + i] = source[i * source_step + j]


cdef inline inlined exponentiate(
    float* energy, float beta, float cut, float* floor, Py_ssize_t n, Py_ssize_t K
) noexcept nogil:
    """Replace (K, n) energies by the odds ``exp(beta * (floor - energy))``; write their floor.

    Odds below ``exp(-cut)`` are 0. ``n`` is a multiple of ``LANES``.

    ``floor`` is (n,), the least energy of each column, which must be finite. ``beta > 0`` and
    ``cut <= 87``.
    """
    cdef Py_ssize_t v, k
    cdef lanes least
    cdef float* own
    for v in range(n // LANES):
        own = energy + v * LANES
        least = load(own)
        for k in range(1, K):
            least = minimum(least, load(own + k * n))
        store(floor + v * LANES, least)
        for k in range(K):
            store(own + k * n, multiply(splat(beta), subtract(load(own + k * n), least)))
    for k in range(K * n):
        energy[k] = decay(energy[k], cut)


cdef inline inlined add_up(
    const float* odds, float* total, Py_ssize_t n, Py_ssize_t K
) noexcept nogil:
    """Write the (n,) sums of the columns of (K, n) odds; ``n`` is a multiple of ``LANES``."""
    cdef Py_ssize_t v, k
    cdef lanes value
    for v in range(n // LANES):
        value = load(odds + v * LANES)
        for k in range(1, K):
            value = add(value, load(odds + k * n + v * LANES))
        store(total + v * LANES, value)


cdef inline inlined softmin(
    const float* energy, float* out, Py_ssize_t n_cells, Py_ssize_t n_classes
) noexcept nogil:
    """Write ``softmax(-energy)`` of each row of (n_cells, n_classes); ``out`` may be ``energy``.

    ``n_classes <= MAX_CLASSES``. A few cells at a time are transposed, so that vectors run across
    cells and are full for any number of classes. Nothing beyond the arrays is touched.
    """
    cdef float[MAX_CLASSES * 4 * LANES] by_class
    cdef float[4 * LANES] floor, total
    cdef Py_ssize_t n, width, i, k
    cdef lanes share
    cdef float* own
    while n_cells > 0:
        n = min(n_cells, <Py_ssize_t>(4 * LANES))
        width = (n + LANES - 1) // LANES * LANES
        # Spare columns are computed too, so they must hold numbers.
        for i in range(n_classes * width if n < width else 0):
            by_class[i] = 0
        copy_transposed(energy, n_classes, by_class, width, n, n_classes)
        exponentiate(by_class, 1, NEGLIGIBLE, floor, width, n_classes)
        add_up(by_class, total, width, n_classes)
        for i in range(width // LANES):
            own = by_class + i * LANES
            share = divide(splat(1), load(total + i * LANES))
            for k in range(n_classes):
                store(own + k * width, multiply(load(own + k * width), share))
        copy_transposed(by_class, width, out, n_classes, n_classes, n)
        energy += n * n_classes
        out += n * n_classes
        n_cells -= n
