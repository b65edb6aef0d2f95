from libc.stdint cimport int64_t, uint64_t

cdef enum:
    MAX_BLOCK = 64

cdef struct Link:
    Py_ssize_t kind
    Py_ssize_t anchor
    Py_ssize_t first_other
    Py_ssize_t n_others
    Py_ssize_t first_row
    Py_ssize_t n_rows
    Py_ssize_t first_leaf

cdef struct Node:
    Py_ssize_t cell
    Py_ssize_t parent  # an earlier node
    Py_ssize_t first_row  # of the factor that joins them, as this cell sees it


cdef class Blocks:
    cdef const Link[::1] links
    cdef const Py_ssize_t[::1] others
    cdef const int[:, ::1] leaves
    cdef const float[::1] strengths
    cdef int64_t[::1] taken  # the last sweep in which a cell was part of a block
    cdef int64_t[::1] touched  # 2 * block if one factor joins a cell to that block; + 1 if more
    cdef int64_t sweep, block
    cdef uint64_t state

    cdef Py_ssize_t draw(self, Py_ssize_t n) noexcept nogil
    cdef Py_ssize_t grow(self, Py_ssize_t root, Node* nodes) noexcept nogil
    cdef void take(self, Py_ssize_t cell) noexcept nogil


cdef inline Py_ssize_t leaf_of(Blocks graph, const Link* link, Py_ssize_t cell) noexcept nogil:
    """Return the leaf of the factor that a cell has through a link; negative if there is none."""
    cdef Py_ssize_t anchor = cell + link.anchor
    return graph.leaves[link.kind, anchor] if 0 <= anchor < graph.leaves.shape[1] else -1
