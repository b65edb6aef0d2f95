from libc.stdint cimport int32_t, uint32_t


cdef struct Integrals:
    const uint32_t* sums
    const uint32_t* counts  # NULL when every cell has data
    int32_t d, h, w
    Py_ssize_t n_planes, plane_size


cdef struct Box:
    int32_t channel
    int32_t sign  # 0 for no box
    int32_t low[3]
    int32_t high[3]  # inclusive


cdef struct Test:
    Box boxes[2]
    int32_t absolute


cdef Integrals describe(
    const uint32_t[:, :, :, ::1] sums, const uint32_t[:, :, :, ::1] counts
) noexcept


cdef void respond_at(
    const Integrals* image, const Test* test, const int32_t* zs, const int32_t* ys,
    const int32_t* xs, Py_ssize_t n, float* out,
) noexcept nogil


cdef inline int32_t clamp(int32_t value, int32_t high) noexcept nogil:
    # Typed, since Cython would compare with a literal as a long, which no compiler vectorises.
    cdef int32_t zero = 0
    return min(max(value, zero), high)
