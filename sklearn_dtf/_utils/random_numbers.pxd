# The kernels' random numbers. The caller owns the state and seeds it from NumPy.
#
# A saved model that samples holds only a seed, so changing a sequence changes its results.

from libc.stdint cimport uint32_t, uint64_t

from sklearn_dtf._utils.lanes cimport inlined


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    """Return 32 bits of Knuth's linear congruential generator; its lower half is not random."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return state[0] >> 32


cdef inline Py_ssize_t random_below(uint64_t* state, Py_ssize_t n) noexcept nogil:
    """Return an integer in ``range(n)``, for ``n < 2**32``."""
    return (random_bits(state) * <uint64_t>n) >> 32


cdef inline uint64_t mixed(uint64_t key) noexcept nogil:
    """Return SplitMix64's hash of a key, for numbers that must not depend on the order of draws."""
    key += 0x9E3779B97F4A7C15ULL
    key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9ULL
    key = (key ^ (key >> 27)) * 0x94D049BB133111EBULL
    return key ^ (key >> 31)


cdef inline inlined fill_uniform(uint32_t* state, Py_ssize_t n, float* out) noexcept nogil:
    """Write n floats in [0, 1), one from each of n of Marsaglia's xorshift128 generators.

    This is for drawing by the vector, where `random_bits` would need a 64-bit product that AVX2
    lacks. ``state`` is (4, n), the oldest word first, and has no column of zeros.
    """
    cdef Py_ssize_t i
    cdef uint32_t oldest, newest
    for i in range(n):
        oldest, newest = state[i] ^ (state[i] << 11), state[3 * n + i]
        state[i], state[n + i], state[2 * n + i] = state[n + i], state[2 * n + i], newest
        newest ^= (newest >> 19) ^ oldest ^ (oldest >> 8)
        state[3 * n + i] = newest
        out[i] = <int>(newest >> 9) * <float>(1.0 / 8388608)  # 23 bits, which a float holds
