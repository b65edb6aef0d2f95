from libc.stdint cimport int32_t, uint32_t


cdef struct Integrals:
    # sums[p, z, y, x] is the sum of plane p over layers <= z, rows < y and columns < x.
    const uint32_t* sums  # (n_planes, d, h + 1, w + 1), modulo 2**32
    const uint32_t* counts  # the same for one plane of cells with data; NULL when all have
    int32_t d, h, w
    Py_ssize_t n_planes, plane_size


cdef struct Box:
    int32_t channel
    int32_t sign  # 0 for no box
    int32_t low[3]  # (z, y, x) offsets from the cell
    int32_t high[3]  # inclusive


cdef struct Test:
    # The response is the signed sum of the boxes' means. It overlays a row of `Tests`.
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
    """Return the nearest integer in ``[0, high]``."""
    # Typed, since Cython would compare with a literal as a long, which no compiler vectorises.
    cdef int32_t zero = 0
    return min(max(value, zero), high)
