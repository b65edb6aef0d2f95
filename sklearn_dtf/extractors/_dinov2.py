"""DINOv2's forward pass in NumPy (Oquab et al., 2024)."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.threads import Threads, one_blas_thread
from ._activations import apply_gelu, to_odds
from ._bicubic import resample
from ._patch_network import Network, fingerprint
from ._product_kernel import multiply, panel_widths

Matrix = NDArray[np.float32]
Weights = dict[str, Matrix]

PANEL_WIDTH = next(iter(panel_widths()), None)
"""None where there is no kernel for the processor, and NumPy's BLAS takes the products."""
CACHE_LINE = 64
TOKENS_PER_TASK = 256
"""Fixed, since a matrix product may round differently when it is cut differently."""


def is_plain_dinov2(config: dict[str, Any]) -> bool:
    """Return whether a ``config.json`` describes the architecture of `Dinov2`."""
    return (
        config.get("architectures") == ["Dinov2Model"]
        and config.get("dtype", config.get("torch_dtype")) in ("float32", "float16")
        and (config.get("hidden_act"), config.get("num_channels")) == ("gelu", 3)
        and (config.get("qkv_bias"), config.get("use_swiglu_ffn")) == (True, False)
        and isinstance(config.get("patch_size"), int)
    )


class Affine:
    """The map ``rows @ matrix + bias``, laid out for many products."""

    def __init__(self, matrix: Matrix, bias: Matrix | float = 0) -> None:
        depth, self._n_columns = matrix.shape
        width = PANEL_WIDTH or self._n_columns
        self._panels = _aligned(math.ceil(self._n_columns / width), depth, width)
        for start, panel in zip(range(0, self._n_columns, width), self._panels, strict=True):
            panel[:, : self._n_columns - start] = matrix[:, start : start + width]
            panel[:, self._n_columns - start :] = 0
        self._bias = np.zeros(len(self._panels) * width, np.float32)
        self._bias[: self._n_columns] = bias

    def __call__(self, rows: Matrix) -> Matrix:
        """Map a matrix whose rows are each contiguous to another such matrix."""
        out = _aligned(len(rows), len(self._bias))
        if PANEL_WIDTH:
            multiply(rows, self._panels, self._bias, out)
        else:
            np.matmul(rows, self._panels[0], out=out)
            out += self._bias
        return out[:, : self._n_columns]


def _aligned(*shape: int) -> Matrix:
    """Return an empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + CACHE_LINE // 4, np.float32)
    return memory[-memory.ctypes.data % CACHE_LINE // 4 :][:size].reshape(shape)


def _dense(weights: Weights, name: str, gain: Any = 1) -> Affine:
    """Take a linear layer out of ``weights``; its outputs are multiplied by ``gain``."""
    matrix, bias = weights.pop(f"{name}.weight"), weights.pop(f"{name}.bias")
    return Affine(matrix.reshape(len(bias), -1).T * gain, bias * gain)


class LayerNorm:
    """Standardises each row, then scales and shifts each column."""

    def __init__(self, weights: Weights, name: str, config: dict[str, Any]) -> None:
        self._gain, self._bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        self._epsilon = config["layer_norm_eps"]

    def __call__(self, rows: Matrix) -> Matrix:
        rows = rows - rows.mean(axis=1, keepdims=True)
        variance = np.einsum("ij,ij->i", rows, rows) / rows.shape[1]
        rows *= 1 / np.sqrt(variance + self._epsilon)[:, None]
        rows *= self._gain
        rows += self._bias
        return rows


class Block:
    """Attention and a perceptron, each added to the tokens."""

    def __init__(self, weights: Weights, name: str, config: dict[str, Any]) -> None:
        size = config["hidden_size"] // config["num_attention_heads"]
        self._heads = [slice(at, at + size) for at in range(0, config["hidden_size"], size)]
        self._norms = [LayerNorm(weights, f"{name}.norm{i}", config) for i in (1, 2)]
        scales = [weights[f"{name}.layer_scale{i}.lambda1"] for i in (1, 2)]
        # With this gain a query times a key is an energy: the negative of the scaled score.
        gains = {"query": -1 / math.sqrt(size), "key": 1, "value": 1}
        self._projections = [
            _dense(weights, f"{name}.attention.attention.{part}", gain)
            for part, gain in gains.items()
        ]
        self._mix = _dense(weights, f"{name}.attention.output.dense", scales[0])
        self._widen = _dense(weights, f"{name}.mlp.fc1")
        self._narrow = _dense(weights, f"{name}.mlp.fc2", scales[1])

    def apply(self, tokens: Matrix, tasks: list[slice], threads: Threads) -> None:
        """Replace the tokens by the block's output; the threads share the rows ``tasks``."""
        queries, keys, values = projected = np.empty((3, *tokens.shape), np.float32)

        def project(rows: slice) -> None:
            normalised = self._norms[0](tokens[rows])
            for projection, out in zip(self._projections, projected, strict=True):
                out[rows] = projection(normalised)

        def attend(head: slice) -> None:
            """Replace the head's queries by the means of the values that they attend to."""
            to_energies, to_sums = Affine(keys[:, head].T), Affine(values[:, head])
            for rows in tasks:
                odds = to_energies(queries[rows, head])
                totals = to_odds(odds)
                np.divide(to_sums(odds), totals[:, None], out=queries[rows, head])

        def update(rows: slice) -> None:
            tokens[rows] += self._mix(queries[rows])
            hidden = self._widen(self._norms[1](tokens[rows]))
            apply_gelu(hidden)
            tokens[rows] += self._narrow(hidden)

        threads.map(project, tasks)
        threads.map(attend, self._heads)
        threads.map(update, tasks)


class Dinov2(Network):
    """A ``Dinov2Model`` of the ``transformers`` library, from its settings and weights alone."""

    def __init__(
        self,
        name: str,
        revision: str | None,
        config: dict[str, Any],
        processor: dict[str, Any],
        weights: Weights,
    ) -> None:
        patch, n_blocks = config["patch_size"], config["num_hidden_layers"]
        super().__init__(
            name, revision, fingerprint(weights.values()), "dinov2", processor, patch, n_blocks
        )
        positions = weights["embeddings.position_embeddings"][0]
        side = math.isqrt(len(positions) - 1)
        self._positions = positions[1:].reshape(side, side, -1)
        self._class_token = weights["embeddings.cls_token"][0] + positions[:1]
        self._embedding = _dense(weights, "embeddings.patch_embeddings.projection")
        self._blocks = [Block(weights, f"encoder.layer.{i}", config) for i in range(n_blocks)]
        self._norm = LayerNorm(weights, "layernorm", config)

    def _tokens(self, colours: Matrix, depths: set[int], n_threads: int) -> dict[int, Matrix]:
        grid = colours.shape[0] // self.patch, colours.shape[1] // self.patch
        features = {}
        with one_blas_thread(), Threads(n_threads) as threads:
            tokens = self._embed(colours, grid)
            n_tasks = 2 * math.ceil(len(tokens) / TOKENS_PER_TASK / 2)  # Two threads share evenly.
            ends = np.linspace(0, len(tokens), n_tasks + 1)
            tasks = [slice(*pair) for pair in pairwise(ends.astype(int))]
            for depth, block in enumerate(self._blocks[: max(depths)], 1):
                block.apply(tokens, tasks, threads)
                if depth in depths:
                    features[depth] = self._norm(tokens[1:]).reshape(*grid, -1)
        return features

    def _embed(self, colours: Matrix, grid: tuple[int, int]) -> Matrix:
        """Return the class token, and then a token for each patch, row by row."""
        patches = colours.reshape(grid[0], self.patch, grid[1], self.patch, 3)
        patches = np.ascontiguousarray(patches.transpose(0, 2, 4, 1, 3))
        tokens = self._embedding(patches.reshape(math.prod(grid), -1))
        tokens += resample(self._positions, grid, antialias=False).reshape(tokens.shape)
        return np.vstack([self._class_token, tokens])
