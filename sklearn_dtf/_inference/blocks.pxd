from libc.stdint cimport int64_t, uint64_t

cdef enum:
    MAX_BLOCK = 64  # cells

cdef struct Link:
    # A record of `Links`, which also describes the arrays below.
    Py_ssize_t first_other
    Py_ssize_t n_others
    Py_ssize_t reverse

cdef struct Node:
    Py_ssize_t cell
    Py_ssize_t parent  # an earlier node
    Py_ssize_t first_row  # of the factor that joins them, as this cell sees it


cdef class Blocks:
    cdef const Link[::1] links
    cdef const Py_ssize_t[::1] others
    cdef const int[:, ::1] first_rows
    cdef const float[::1] strengths
    cdef int64_t[::1] taken  # the last sweep in which a cell was part of a block
    cdef int64_t[::1] touched  # 2 * block if one factor joins a cell to that block; + 1 if more
    cdef int64_t sweep, block
    cdef uint64_t state

    cdef Py_ssize_t grow(self, Py_ssize_t root, Node* nodes) noexcept nogil
    cdef void take(self, Py_ssize_t cell) noexcept nogil
