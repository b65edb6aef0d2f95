"""Products with a matrix that is cut into panels beforehand, for x86-64 with AVX2 or AVX-512.

BLAS copies both factors into panels at every call, which costs a network a fifth of its time.
Each entry is one chain of fused multiply-adds, so it does not depend on the vectors' width, nor
on which other rows are multiplied with it.
"""

cdef extern from *:
    """
    typedef void (*dtf_tile)(
        const float **rows, const float *panel, Py_ssize_t depth, const float *bias,
        float **out, const char *ahead);
    #define DTF_TILE_ROWS 6
    #if defined(__x86_64__) && defined(__GNUC__) && !defined(_WIN32) && !defined(DTF_PORTABLE)
    #include <immintrin.h>
    #define DTF_EACH(i, n) _Pragma("GCC unroll 8") for (int i = 0; i < (n); i++)
    /* The sums of 6 rows by N vectors stay in registers while the panel streams past once. */
    #define DTF_TILE(name, features, BITS, N) \\
        __attribute__((target(features))) static void name( \\
            const float **rows, const float *panel, Py_ssize_t depth, const float *bias, \\
            float **out, const char *ahead \\
        ) { \\
            __m##BITS sums[DTF_TILE_ROWS][N], line[N]; \\
            DTF_EACH(i, DTF_TILE_ROWS) DTF_EACH(v, N) \\
                sums[i][v] = _mm##BITS##_loadu_ps(bias + v * BITS / 32); \\
            for (Py_ssize_t k = 0; k < depth; k++, panel += N * BITS / 32) { \\
                __builtin_prefetch(ahead + k * (N * BITS / 256), 0, 2); \\
                DTF_EACH(v, N) line[v] = _mm##BITS##_loadu_ps(panel + v * BITS / 32); \\
                DTF_EACH(i, DTF_TILE_ROWS) { \\
                    __m##BITS value = _mm##BITS##_set1_ps(rows[i][k]); \\
                    DTF_EACH(v, N) \\
                        sums[i][v] = _mm##BITS##_fmadd_ps(value, line[v], sums[i][v]); \\
                } \\
            } \\
            DTF_EACH(i, DTF_TILE_ROWS) DTF_EACH(v, N) \\
                _mm##BITS##_storeu_ps(out[i] + v * BITS / 32, sums[i][v]); \\
        }
    DTF_TILE(dtf_tile_64, "avx512f", 512, 4)
    DTF_TILE(dtf_tile_16, "avx2,fma", 256, 2)
    static dtf_tile dtf_tile_of(Py_ssize_t width) {
        if (width == 64 && __builtin_cpu_supports("avx512f")) return dtf_tile_64;
        if (width == 16 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
            return dtf_tile_16;
        return NULL;
    }
    #else
    static dtf_tile dtf_tile_of(Py_ssize_t width) { return NULL; }
    #endif
    """
    ctypedef void (*tile_function "dtf_tile")(
        const float** rows, const float* panel, Py_ssize_t depth, const float* bias,
        float** out, const char* ahead,
    ) noexcept nogil
    enum:
        TILE_ROWS "DTF_TILE_ROWS"
    tile_function tile_of "dtf_tile_of"(Py_ssize_t width) noexcept nogil


def panel_widths():
    """Return the widths of the panels that this processor can multiply, the fastest first."""
    return [width for width in (64, 16) if tile_of(width) != NULL]


def multiply(
    const float[:, :] rows,
    const float[:, :, ::1] panels,
    const float[::1] bias,
    float[:, ::1] out,
):
    """Write ``rows @ hstack(panels) + bias``.

    ``rows`` is (n, depth), each row contiguous; ``panels`` is (n_panels, depth, width), with one
    of the `panel_widths`; ``bias`` and the rows of ``out`` are n_panels * width long.
    """
    cdef Py_ssize_t n = rows.shape[0], depth = panels.shape[1], width = panels.shape[2]
    cdef Py_ssize_t p, following, t, i, row
    cdef tile_function tile = tile_of(width)
    cdef const float* sources[TILE_ROWS]
    cdef float* targets[TILE_ROWS]
    cdef const char* ahead
    if tile == NULL or rows.shape[1] != depth:
        raise ValueError(f"Cannot multiply {rows.shape[1]} columns by panels of {depth} x {width}.")
    with nogil:
        for p in range(panels.shape[0]):
            following = min(p + 1, panels.shape[0] - 1)
            for t in range((n + TILE_ROWS - 1) // TILE_ROWS):
                # A last tile that is not full repeats the last row.
                for i in range(TILE_ROWS):
                    row = min(t * TILE_ROWS + i, n - 1)
                    sources[i], targets[i] = &rows[row, 0], &out[row, p * width]
                # Each of 32 tiles brings its share of the next panel into the cache.
                ahead = <const char*>&panels[following, t % 32 * depth // 32, 0]
                tile(sources, &panels[p, 0, 0], depth, &bias[p * width], targets, ahead)
