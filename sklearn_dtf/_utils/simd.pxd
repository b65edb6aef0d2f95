# A function declared as `cdef vectorized f(...) noexcept nogil` returns nothing and is compiled
# twice where the loader can choose between the copies. AVX2 without FMA rounds as the plain copy
# does, so results do not depend on the processor.

cdef extern from *:
    """
    #include <limits.h>
    #if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
    #define DTF_VECTORIZED __attribute__((target_clones("avx2", "default"))) void
    #else
    #define DTF_VECTORIZED void
    #endif
    /* Before Visual Studio 2022, /fp:precise still fused multiplications and additions. */
    #if defined(_MSC_VER) && !defined(__clang__)
    #pragma fp_contract(off)
    #endif
    """
    ctypedef void vectorized "DTF_VECTORIZED"
