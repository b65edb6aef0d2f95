"""The responses of a test on a block of adjacent cells, bit for bit those of ``boxes``.

Rows of the integral images are read a vector at a time. At the image's sides the vector reaches
into the next row, or into the padding around the array, and what it finds there is discarded.
"""

from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint32_t

from sklearn_dtf._features.boxes cimport Box, Integrals, Test, clamp
from sklearn_dtf._utils.lanes cimport (
    LANES, add, divide, inlined, lanes, load, minimum, multiply, splat, store, subtract,
)
from sklearn_dtf._utils.simd cimport vectorized
from sklearn_dtf._utils.words cimport masked, minus, plus, read, repeat, signed_floats, words


cdef struct Rows:
    # Where the box of each row of the block lies in a plane.
    int32_t top[MAX_ROWS]
    int32_t bottom[MAX_ROWS]
    float height[MAX_ROWS]  # times its depth and its sign
    Py_ssize_t back  # from its last layer to the one before its first; 0 if there is none


cdef struct Columns:
    # The same for the columns of a strip. The masks say where each end of a box lies.
    Py_ssize_t start, stop
    float width[LANES]
    uint32_t start_inside[LANES]
    uint32_t start_right[LANES]
    uint32_t stop_inside[LANES]
    uint32_t stop_left[LANES]
    uint32_t stop_right[LANES]


cdef inline inlined place_rows(
    const Integrals* image, const Box* box, const Block* block, Rows* rows
) noexcept nogil:
    """Cut a box to the image's layers and rows, for each row that a block can have."""
    cdef int32_t z0 = clamp(block.z + box.low[0], image.d - 1)
    cdef int32_t z1 = clamp(block.z + box.high[0], image.d - 1)
    cdef int32_t low = block.y + box.low[1], high = block.y + box.high[1], r, y0, y1
    cdef int32_t row = image.w + 1, last = image.h - 1, first = z1 * (image.h + 1), one = 1
    cdef int32_t factor = box.sign * (z1 - z0 + 1)
    rows.back = <Py_ssize_t>(z1 - z0 + 1) * (image.h + 1) * row if z0 else 0
    for r in range(<int32_t>MAX_ROWS):
        y0, y1 = clamp(low + r, last), clamp(high + r, last) + one
        rows.top[r], rows.bottom[r] = (first + y0) * row, (first + y1) * row
        rows.height[r] = (y1 - y0) * factor


cdef inline inlined place_columns(
    int32_t start, int32_t stop, int32_t w, Columns* columns
) noexcept nogil:
    """Cut a box to the image's w columns, for the cells of a strip.

    The first cell's box covers the columns ``start:stop``. The positions that are read are held
    within a vector of the row; where that moves them, the masks discard all that is read.
    """
    cdef int32_t i, x0, x1, last = w - 1, zero = 0, one = 1
    columns.start, columns.stop = max(min(start, w), -8), max(min(stop, w), -8)
    for i in range(<int32_t>LANES):
        x0, x1 = start + i, stop + i
        columns.width[i] = clamp(x1 - one, last) - clamp(x0, last) + one
        columns.start_right[i] = -<uint32_t>(x0 > last)
        columns.start_inside[i] = -<uint32_t>((x0 >= zero) & (x0 <= last))
        columns.stop_left[i] = -<uint32_t>(x1 < one)
        columns.stop_right[i] = -<uint32_t>(x1 > w)
        columns.stop_inside[i] = -<uint32_t>((x1 >= one) & (x1 <= w))


cdef inline inlined add_between(
    const uint32_t* a, const uint32_t* b, Py_ssize_t w, const Columns* columns, bint cut,
    words* total,
) noexcept nogil:
    """Add the sums of the boxes between two rows of an integral image.

    `a` and `b` are the upper and the lower row, each (w + 1,). The masks are read only if `cut`,
    which must be set if any box leaves the image's columns.
    """
    cdef words start = minus(read(b + columns.start), read(a + columns.start))
    cdef words stop = minus(read(b + columns.stop), read(a + columns.stop))
    if cut:
        start = masked(start, columns.start_inside)
        start = plus(start, masked(repeat(b[w - 1] - a[w - 1]), columns.start_right))
        stop = masked(stop, columns.stop_inside)
        stop = plus(stop, masked(repeat(b[1] - a[1]), columns.stop_left))
        stop = plus(stop, masked(repeat(b[w] - a[w]), columns.stop_right))
    total[0] = plus(total[0], minus(stop, start))


cdef inline inlined sum_boxes(
    const uint32_t* plane, Py_ssize_t w, const Rows* rows, Py_ssize_t r, const Columns* columns,
    bint cut, bint deep, words* total,
) noexcept nogil:
    """Write the sums of the boxes of row r of a strip; `deep` says that ``rows.back`` is not 0."""
    total[0] = repeat(0)
    add_between(plane + rows.top[r], plane + rows.bottom[r], w, columns, cut, total)
    if deep:
        # The layer before the box is taken away, by swapping its rows.
        plane -= rows.back
        add_between(plane + rows.bottom[r], plane + rows.top[r], w, columns, cut, total)


cdef inline inlined add_means(
    const Integrals* image, const Box* box, const Rows* rows, Py_ssize_t n_rows,
    const Columns* columns, bint cut, bint deep, bint counted, float* out,
) noexcept nogil:
    """Add a box's signed means to a strip's (n_rows, LANES) `out`.

    If `counted`, they are means over the cells with data, which ``image.counts`` must then hold.
    """
    cdef const uint32_t* plane = image.sums + box.channel * image.plane_size
    cdef Py_ssize_t r, w = image.w
    cdef words total, count
    cdef lanes size
    for r in range(n_rows):
        sum_boxes(plane, w, rows, r, columns, cut, deep, &total)
        if counted:
            sum_boxes(image.counts, w, rows, r, columns, cut, deep, &count)
            # sign * max(count, 1), by way of a minimum
            size = minimum(subtract(splat(0), signed_floats(count)), splat(-1))
            size = multiply(size, splat(-box.sign))
        else:
            size = multiply(load(columns.width), splat(rows.height[r]))
        store(out + r * LANES, add(load(out + r * LANES), divide(signed_floats(total), size)))


cdef vectorized _respond_block(
    const Integrals* image, const Test* test, const Block* block, float* out
) noexcept nogil:
    """Write a test's (n_strips, n_rows, LANES) responses, at most ``BLOCK`` of them.

    Those of columns beyond the lattice mean nothing. The integral images come from `padded_zeros`.
    """
    cdef Py_ssize_t n_rows = block.n_rows, n = n_rows * block.n_strips * LANES, i, which, strip
    cdef int32_t start, stop
    cdef const Box* box
    cdef float* target
    cdef Rows rows
    cdef Columns columns, inside
    cdef bint cut, counted = image.counts != NULL
    for i in range(n):
        out[i] = 0
    for which in range(2):
        box = &test.boxes[which]
        if not box.sign:
            continue
        place_rows(image, box, block, &rows)
        for i in range(LANES):
            inside.width[i] = box.high[2] - box.low[2] + 1
        for strip in range(block.n_strips):
            target = out + strip * n_rows * LANES
            start = block.x + strip * LANES + box.low[2]
            stop = block.x + strip * LANES + box.high[2] + 1
            cut = start < 0 or stop + LANES - 1 > image.w
            # Constant flags give the two common cases loops of their own.
            if not (cut or counted or rows.back):
                inside.start, inside.stop = start, stop
                add_means(image, box, &rows, n_rows, &inside, False, False, False, target)
                continue
            place_columns(start, stop, image.w, &columns)
            if counted or rows.back:
                add_means(image, box, &rows, n_rows, &columns, cut, rows.back != 0, counted, target)
            else:
                add_means(image, box, &rows, n_rows, &columns, True, False, False, target)
    for i in range(n if test.absolute else 0):
        out[i] = fabsf(out[i])


cdef void respond_block(
    const Integrals* image, const Test* test, const Block* block, float* out
) noexcept nogil:
    """Call `_respond_block`, which other modules cannot import since it has several copies."""
    _respond_block(image, test, block, out)
