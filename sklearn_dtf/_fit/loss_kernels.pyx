"""Log losses over sampled cells, and their derivatives.

Labels are classes, never absent, and indices into leaves and rows are in range.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memset

from sklearn_dtf._utils.lanes cimport (
    LANES, NEGLIGIBLE, add, add_up, copy_transposed, exponentiate, inlined, lanes, load, logarithm,
    splat, store,
)
from sklearn_dtf._utils.simd cimport vectorized

from sklearn_dtf._utils.padding import padded_zeros

cdef enum:
    BLOCK = 128  # cells at a time
    GROUP = 4  # rows at a time


cdef vectorized _sum_leaves(
    const int32_t[::1] leaves, const float[:, ::1] probabilities, const int32_t[::1] labels,
    const float[::1] weights, float[:, ::1] gradient, float[:, ::1] curvature,
) noexcept nogil:
    """Add each cell's derivatives to its leaf's row of the two (n_nodes, n_classes) sums."""
    cdef Py_ssize_t i, k, n_classes = probabilities.shape[1]
    cdef const float* p
    cdef float* first
    cdef float* second
    cdef float weight
    for i in range(leaves.shape[0]):
        weight = weights[i]
        if weight > 0:
            p = &probabilities[i, 0]
            first, second = &gradient[leaves[i], 0], &curvature[leaves[i], 0]
            for k in range(n_classes):
                first[k] -= weight * (p[k] - <float>(k == labels[i]))
            for k in range(n_classes):
                second[k] += weight * p[k] * (<float>1 - p[k])


def sum_leaves(
    const int32_t[::1] leaves,
    Py_ssize_t n_nodes,
    const float[:, ::1] probabilities,
    const int32_t[::1] labels,
    const float[::1] weights,
):
    """Return the log loss's first and second derivatives by each leaf's (n_classes,) energies.

    The result is (2, n_nodes, n_classes), with only the diagonal of the second derivatives.
    `probabilities` is (n, n_classes), and the other arrays are (n,).
    """
    result = np.zeros((2, n_nodes, probabilities.shape[1]), np.float32)
    cdef float[:, ::1] gradient = result[0], curvature = result[1]
    with nogil:
        _sum_leaves(leaves, probabilities, labels, weights, gradient, curvature)
    return result


cdef inline inlined energies_to_gradient(
    float* by_class, Py_ssize_t n_classes, const int32_t* labels, const float* weights,
    double* losses,
) noexcept nogil:
    """Replace a block's (n_classes, BLOCK) energies by the loss's gradient, and add the losses.

    The last class has the energy 0, and its row is left as scratch. The other arrays are (BLOCK,).
    """
    cdef float[BLOCK] least, right, norm
    cdef float* row
    cdef Py_ssize_t i
    cdef int32_t k
    for i in range(BLOCK):
        right[i] = 0
    for k in range(n_classes - 1):
        row = by_class + k * BLOCK
        for i in range(BLOCK):
            right[i] += row[i] * <float>(labels[i] == k)
    exponentiate(by_class, 1, NEGLIGIBLE, least, BLOCK, n_classes)
    add_up(by_class, norm, BLOCK, n_classes)
    for i in range(BLOCK):
        losses[i] += weights[i] * (right[i] - least[i] + logarithm(norm[i]))
        norm[i] = <float>1 / norm[i]
    for k in range(n_classes - 1):
        row = by_class + k * BLOCK
        for i in range(BLOCK):
            row[i] = weights[i] * (<float>(labels[i] == k) - row[i] * norm[i])


cdef inline inlined gather(
    const float* rows, Py_ssize_t width, const int32_t* entries, Py_ssize_t m, float* out
) noexcept nogil:
    """Write the sum of the first vector of the m ``rows[entries]``, which are `width` apart."""
    cdef lanes[GROUP] totals
    cdef Py_ssize_t group, j
    for j in range(GROUP):
        totals[j] = splat(0)
    for group in range(m // GROUP):
        for j in range(GROUP):
            totals[j] = add(totals[j], load(rows + entries[group * GROUP + j] * width))
    for j in range(m // GROUP * GROUP, m):
        totals[0] = add(totals[0], load(rows + entries[j] * width))
    store(out, add(add(totals[0], totals[1]), add(totals[2], totals[3])))


cdef inline inlined scatter(
    float* rows, Py_ssize_t width, const int32_t* entries, Py_ssize_t m, const float* source
) noexcept nogil:
    """Add a vector to each of m rows. A group's addresses come first: loads may wait for stores."""
    cdef lanes value = load(source)
    cdef float* targets[GROUP]
    cdef Py_ssize_t group, j
    for group in range(m // GROUP):
        for j in range(GROUP):
            targets[j] = rows + entries[group * GROUP + j] * width
        for j in range(GROUP):
            store(targets[j], add(load(targets[j]), value))
    for j in range(m // GROUP * GROUP, m):
        store(rows + entries[j] * width, add(load(rows + entries[j] * width), value))


cdef inline inlined row_loss_for(
    const float* rows, const int32_t[:, ::1] entries, const int32_t[::1] labels,
    const float[::1] weights, Py_ssize_t n_classes, float* gradient, float* work, double* losses,
    Py_ssize_t width,
) noexcept nogil:
    """Add the sample's gradient to `gradient`, and its losses to the (BLOCK,) `losses`.

    `rows` and `gradient` are (n_rows, width), and `work` is (2 * width + 1, BLOCK), all finite. The
    last block is filled up with cells of weight 0.
    """
    # Rows are summed and scattered a cell at a time; in between, vectors run across cells.
    cdef Py_ssize_t m = entries.shape[1], block, first, n, i, v, at
    cdef float* by_class = work + BLOCK * width
    cdef int32_t[BLOCK] own_labels
    cdef float[BLOCK] own_weights
    for block in range((entries.shape[0] + BLOCK - 1) // BLOCK):
        first = block * BLOCK
        n = min(<Py_ssize_t>BLOCK, entries.shape[0] - first)
        for i in range(BLOCK):
            own_labels[i] = labels[first + i] if i < n else 0
            own_weights[i] = weights[first + i] if i < n else 0
        for i in range(n):
            for v in range(width // LANES):
                at = i * width + v * LANES
                gather(rows + v * LANES, width, &entries[first + i, 0], m, work + at)
        copy_transposed(work, width, by_class, BLOCK, BLOCK, width)
        memset(by_class + (n_classes - 1) * BLOCK, 0, BLOCK * sizeof(float))
        energies_to_gradient(by_class, n_classes, own_labels, own_weights, losses)
        copy_transposed(by_class, BLOCK, work, width, width, BLOCK)
        for i in range(n):
            for v in range(width // LANES):
                at = i * width + v * LANES
                scatter(gradient + v * LANES, width, &entries[first + i, 0], m, work + at)


cdef vectorized _row_loss(
    const float[:, ::1] rows, const int32_t[:, ::1] entries, const int32_t[::1] labels,
    const float[::1] weights, Py_ssize_t n_classes, float* gradient, float* work, double* losses,
) noexcept nogil:
    """Do `row_loss_for`, with a constant width for rows of one vector."""
    if rows.shape[1] == LANES:
        row_loss_for(
            &rows[0, 0], entries, labels, weights, n_classes, gradient, work, losses, LANES
        )
    else:
        row_loss_for(
            &rows[0, 0], entries, labels, weights, n_classes, gradient, work, losses, rows.shape[1]
        )


def row_loss(
    const float[:, ::1] rows,
    const int32_t[:, ::1] entries,
    const int32_t[::1] labels,
    const float[::1] weights,
    Py_ssize_t n_classes,
    float[:, ::1] gradient,
):
    """Return the log loss when cell i has the energies of rows[entries[i]]; write its gradient.

    `rows` come from `against_last`, and `gradient` is laid out as they are.

    `entries` is (n, m), and `labels` and `weights` are (n,).
    """
    by_lane = np.zeros(BLOCK)
    cdef float[::1] work = padded_zeros(BLOCK * (2 * rows.shape[1] + 1))
    cdef double[::1] losses = by_lane
    with nogil:
        memset(&gradient[0, 0], 0, gradient.shape[0] * gradient.shape[1] * sizeof(float))
        _row_loss(rows, entries, labels, weights, n_classes, &gradient[0, 0], &work[0], &losses[0])
    return by_lane.sum()
