# Eight floats at a time, and an exponential that compilers can vectorise.
#
# A function declared as `cdef inline inlined f(...) noexcept nogil` returns nothing and is always
# inlined, so that it shares its caller's instruction set and sees its constant arguments.

cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    #if defined(__GNUC__) && !defined(DTF_PORTABLE)
    #define DTF_ALWAYS __attribute__((always_inline))
    typedef float dtf_lanes __attribute__((vector_size(32), aligned(4), may_alias));
    #define dtf_load(p) (*(const dtf_lanes *)(p))
    #define dtf_store(p, v) (*(dtf_lanes *)(p) = (v))
    #define dtf_add_scaled(v, s, p) ((v) + (float)(s) * dtf_load(p))
    #else
    #define DTF_ALWAYS
    typedef struct { float x[8]; } dtf_lanes;
    static inline dtf_lanes dtf_load(const float *p) {
        dtf_lanes v;
        memcpy(&v, p, sizeof v);
        return v;
    }
    static inline void dtf_store(float *p, dtf_lanes v) { memcpy(p, &v, sizeof v); }
    static inline dtf_lanes dtf_add_scaled(dtf_lanes v, float s, const float *p) {
        for (int i = 0; i < 8; i++) v.x[i] += s * p[i];
        return v;
    }
    #endif
    #define DTF_INLINED DTF_ALWAYS void
    #define DTF_LANES 8
    #define dtf_add_lanes(p, q) dtf_store(p, dtf_add_scaled(dtf_load(p), 1.0f, q))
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
    """
    ctypedef void inlined "DTF_INLINED"
    ctypedef struct lanes "dtf_lanes":
        pass
    enum:
        LANES "DTF_LANES"

    lanes load "dtf_load"(const float* source) noexcept nogil
    void store "dtf_store"(float* target, lanes value) noexcept nogil
    # value + scale * load(source)
    lanes add_scaled "dtf_add_scaled"(lanes value, float scale, const float* source) noexcept nogil
    void add_lanes "dtf_add_lanes"(float* target, const float* source) noexcept nogil
    void prefetch "dtf_prefetch"(const void* address) noexcept nogil
    # exp(-x) for 0 <= x < cut <= 87, and 0 from there on
    float decay "dtf_decay"(float x, float cut) noexcept nogil


cdef inline inlined softmin(
    const float* energy, float* out, Py_ssize_t n_cells, Py_ssize_t n_classes
) noexcept nogil:
    """Write the probabilities of a few cells. Negligible ones are 0, as denormals are slow."""
    cdef Py_ssize_t i, k
    cdef float least, total
    for i in range(n_cells):
        least = energy[i * n_classes]
        for k in range(1, n_classes):
            least = min(least, energy[i * n_classes + k])
        for k in range(n_classes):
            out[i * n_classes + k] = energy[i * n_classes + k] - least
    for i in range(n_cells * n_classes):
        out[i] = decay(out[i], 36)
    for i in range(n_cells):
        total = out[i * n_classes]
        for k in range(1, n_classes):
            total += out[i * n_classes + k]
        total = <float>1 / total
        for k in range(n_classes):
            out[i * n_classes + k] *= total
