"""A network with one hidden layer, on the responses of box tests at every cell of a lattice.

Vectors run across the cells of a block, so the speed does not depend on the layers' sizes, and
a cell's sums are taken in the same order wherever it lies.
"""

from libc.stdint cimport int32_t

from sklearn_dtf._features.boxes cimport Test
from sklearn_dtf._features.cell_blocks cimport CellBlocks, Place
from sklearn_dtf._features.strips cimport BLOCK
from sklearn_dtf._utils.lanes cimport LANES, add_scaled, lanes, splat, store
from sklearn_dtf._utils.simd cimport vectorized

from sklearn_dtf._utils.padding import padded_zeros

cdef enum:
    VECTORS = 8  # sums that stay in registers together
    ROW = BLOCK + 16  # between rows of values; a power of two would crowd a few cache sets


cdef vectorized layer(
    const float[:, ::1] weights, float* values, Py_ssize_t n, bint rectify
) noexcept nogil:
    """Append rows to `values`: each row of `weights` is a bias and a weight for each earlier row.

    The first `n` columns are wanted; those up to the next multiple of 64 are computed too.
    """
    cdef Py_ssize_t n_in = weights.shape[1] - 1, part, unit, j, v
    cdef lanes[VECTORS] totals
    cdef const float* source
    cdef float* target
    for part in range((n + VECTORS * LANES - 1) // (VECTORS * LANES)):
        source = values + part * VECTORS * LANES
        for unit in range(weights.shape[0]):
            target = values + (n_in + unit) * ROW + part * VECTORS * LANES
            for v in range(VECTORS):
                totals[v] = splat(weights[unit, 0])
            for j in range(n_in):
                for v in range(VECTORS):
                    totals[v] = add_scaled(
                        totals[v], weights[unit, 1 + j], source + j * ROW + v * LANES
                    )
            for v in range(VECTORS):
                store(target + v * LANES, totals[v])
            for v in range(VECTORS * LANES if rectify else 0):
                target[v] = max(target[v], <float>0)


def add_outputs(
    CellBlocks blocks,
    const int32_t[:, ::1] tests,
    const float[:, ::1] hidden,
    const float[:, ::1] output,
    float[:, ::1] energies,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """On some blocks, add the network's outputs to the (n_cells, n_classes) energies.

    `hidden` is (n_units, 1 + n_tests). `output` is (n_classes, 1 + n_tests + n_units): it reads
    the responses too, so that without units the network is linear.
    """
    cdef Py_ssize_t first = output.shape[1] - 1, n_classes = output.shape[0], index, t, i, k
    cdef float[:, ::1] values = padded_zeros(first + n_classes, ROW)
    cdef Place place
    with nogil:
        for index in range(start, stop):
            blocks.locate(index, &place)
            for t in range(tests.shape[0] if place.n else 0):
                blocks.respond(<const Test*>&tests[t, 0], &place, &values[t, 0])
            layer(hidden, &values[0, 0], place.n, True)
            layer(output, &values[0, 0], place.n, False)
            for i in range(place.n):
                for k in range(n_classes if place.cells[i] >= 0 else 0):
                    energies[place.cells[i], k] += values[first + k, i]
