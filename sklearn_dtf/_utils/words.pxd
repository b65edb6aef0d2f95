# Eight 32-bit integers at a time, with arithmetic modulo 2**32.

from libc.stdint cimport uint32_t

from sklearn_dtf._utils.lanes cimport lanes


cdef extern from *:
    """
    #if defined(__GNUC__) && !defined(DTF_PORTABLE)
    typedef uint32_t dtf_words __attribute__((vector_size(32), aligned(4), may_alias));
    #define dtf_read(p) (*(const dtf_words *)(p))
    #define dtf_repeat(s) ((uint32_t)(s) + (dtf_words){0})
    #define dtf_plus(a, b) ((a) + (b))
    #define dtf_minus(a, b) ((a) - (b))
    #define dtf_masked(a, p) ((a) & dtf_read(p))
    #define dtf_signed_floats(a) __builtin_convertvector((dtf_mask)(a), dtf_lanes)
    #else
    typedef struct { uint32_t x[8]; } dtf_words;
    #define DTF_WORDWISE(signature, value) static inline dtf_words signature { \\
        dtf_words v; \\
        for (int i = 0; i < 8; i++) v.x[i] = (value); \\
        return v; }
    DTF_WORDWISE(dtf_read(const uint32_t *p), p[i])
    DTF_WORDWISE(dtf_repeat(uint32_t s), s)
    DTF_WORDWISE(dtf_plus(dtf_words a, dtf_words b), a.x[i] + b.x[i])
    DTF_WORDWISE(dtf_minus(dtf_words a, dtf_words b), a.x[i] - b.x[i])
    DTF_WORDWISE(dtf_masked(dtf_words a, const uint32_t *p), a.x[i] & p[i])
    DTF_LANEWISE(dtf_signed_floats(dtf_words a), (float)(int32_t)a.x[i])
    #endif
    """
    ctypedef struct words "dtf_words":
        pass

    words read "dtf_read"(const uint32_t* source) noexcept nogil
    words repeat "dtf_repeat"(uint32_t value) noexcept nogil
    words plus "dtf_plus"(words a, words b) noexcept nogil
    words minus "dtf_minus"(words a, words b) noexcept nogil
    # a & read(mask)
    words masked "dtf_masked"(words a, const uint32_t* mask) noexcept nogil
    # Each word as a signed integer, rounded to a float
    lanes signed_floats "dtf_signed_floats"(words a) noexcept nogil
