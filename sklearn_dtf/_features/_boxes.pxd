from libc.stdint cimport int32_t, uint32_t


cdef enum:
    RUN = 96  # Cells that are answered at a time; a multiple of 8.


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

cdef void respond_row(
    const Integrals* image, const Test* test, int z, int y, int x, int n, float* out
) noexcept nogil
