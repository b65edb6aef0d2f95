from libc.stdint cimport int32_t

from sklearn_dtf._features.boxes cimport Integrals, Test


cdef enum:
    BLOCK = 256  # The most cells that are answered at a time.
    MAX_ROWS = 16  # of a block


cdef struct Block:
    # Strips of 8 columns, side by side. Their cells are numbered by strip, row and column.
    # All rows lie in the lattice; the last strip may reach beyond it.
    int32_t z, y, x, n_rows, n_strips


cdef void respond_block(
    const Integrals* image, const Test* test, const Block* block, float* out
) noexcept nogil
