from sklearn_dtf._utils.lanes cimport LANES, add, inlined, lanes, load, store


cdef class Edges:
    cdef const Py_ssize_t[::1] shifts, starts  # these and `leaves` as in `Pairs`
    cdef const int[:, ::1] leaves
    cdef const float[:, ::1] unary  # (n_cells, n_classes)
    cdef float[:, :, ::1] tables  # by row, sender's class and receiver's class
    cdef Py_ssize_t n_cells, n_types, n_classes, n_leaves
    cdef Py_ssize_t width  # of `tables`: the classes, filled up with zeros to whole vectors


cdef inline Py_ssize_t find_edge(
    Edges edges, Py_ssize_t cell, Py_ssize_t kind, bint forward, Py_ssize_t* receiver
) noexcept nogil:
    """Return the row of ``tables`` towards a later (or earlier) cell; negative if there is none.

    That cell is written to ``receiver``. Each type gives a cell at most one edge each way.
    """
    cdef Py_ssize_t shift = edges.shifts[kind], leaf
    cdef bint from_anchor = (shift > 0) == forward
    receiver[0] = cell + shift if from_anchor else cell - shift
    if not 0 <= receiver[0] < edges.n_cells:
        return -1
    leaf = edges.leaves[kind, cell if from_anchor else receiver[0]]
    if leaf < 0:
        return -1
    return edges.starts[kind] + leaf + (0 if from_anchor else edges.n_leaves)


cdef inline inlined write_belief(
    Edges edges, Py_ssize_t cell, const float* along, const float* against, float* belief,
    Py_ssize_t K, Py_ssize_t n_vectors,
) noexcept nogil:
    """Add up a cell's unary energies and all the messages to it.

    ``belief`` gets ``n_vectors`` whole vectors, in which all after the first K floats means
    nothing.
    """
    cdef Py_ssize_t v, kind, at
    cdef lanes total
    for v in range(n_vectors):
        total = load(&edges.unary[cell, v * LANES])
        for kind in range(edges.n_types):
            at = (cell * edges.n_types + kind) * K + v * LANES
            total = add(total, add(load(along + at), load(against + at)))
        store(belief + v * LANES, total)
