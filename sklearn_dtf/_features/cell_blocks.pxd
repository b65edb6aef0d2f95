from libc.stdint cimport int32_t, uint8_t

from sklearn_dtf._features.boxes cimport Integrals, Test
from sklearn_dtf._features.strips cimport BLOCK, Block


cdef struct Place:
    # One block: the flat index of each of its `n` cells, or -1 for one that is not wanted.
    Py_ssize_t n
    Py_ssize_t cells[BLOCK]
    Block strips  # where they lie, if side by side
    int32_t axes[3][BLOCK]  # or else


cdef class CellBlocks:
    cdef object integrals
    cdef Integrals image
    cdef const uint8_t[::1] wanted
    cdef const Py_ssize_t[::1] listed
    cdef bint masked, scattered
    cdef Py_ssize_t n_rows, n_strips, n_down, n_across
    cdef readonly Py_ssize_t n_blocks

    cdef void locate(self, Py_ssize_t index, Place* place) noexcept nogil
    cdef void respond(self, const Test* test, const Place* place, float* out) noexcept nogil
