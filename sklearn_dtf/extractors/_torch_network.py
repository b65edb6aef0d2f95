"""Any other vision model of the ``transformers`` library, which PyTorch runs."""

import inspect
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._patch_network import Network, fingerprint

CONVOLUTIONAL_STRIDE = 32
PROBE_GRID, PROBE_PATCH = (4, 6), (1, 4)


class TorchNetwork(Network):
    """A model that PyTorch runs, always through all its blocks, on the threads set in PyTorch.

    ``missing`` names the weights that its files lack.
    """

    def __init__(
        self, name: str, revision: str | None, model: Any, missing: Any, processor: dict[str, Any]
    ) -> None:
        self._model = model.float().eval()
        # Weights that the files lack, such as a ViT's unused pooler, are drawn at random.
        weights = (
            tensor.numpy()
            for key, tensor in self._model.state_dict().items()
            if key not in missing and tensor.is_floating_point()
        )
        patch = getattr(model.config, "patch_size", CONVOLUTIONAL_STRIDE)
        super().__init__(
            name, revision, fingerprint(weights), model.config.model_type, processor, patch, 1
        )
        if model.main_input_name != "pixel_values" or not isinstance(patch, int):
            raise self._unsuitable()
        option = "interpolate_pos_encoding"
        has_option = option in inspect.signature(model.forward).parameters
        self._options = {option: True} if has_option else {}
        self._process = os.getpid()
        self.n_blocks = self._probe()

    def _probe(self) -> int:
        """Return the number of blocks, having checked that the tokens are the patches in order.

        A change to one patch must show in that patch's token before the first block mixes them.
        """
        plain = np.zeros((*np.multiply(PROBE_GRID, self.patch), 3), np.float32)
        marked = plain.copy()
        marked[tuple(slice(at * self.patch, (at + 1) * self.patch) for at in PROBE_PATCH)] = 1
        try:
            outputs = [self._run(colours, all_blocks=True) for colours in (plain, plain, marked)]
        except (RuntimeError, TypeError, ValueError) as error:  # It needs other sizes or inputs.
            raise self._unsuitable() from error
        self._as_grid(outputs[0].last_hidden_state, PROBE_GRID)
        if outputs[0].last_hidden_state.ndim == 4:
            return 1
        first, again, changed = (self._as_grid(out.hidden_states[0], PROBE_GRID) for out in outputs)
        change = np.abs(changed - first).sum(axis=2)
        if not np.allclose(first, again, atol=1e-4) or change[PROBE_PATCH] < change.max():
            raise self._unsuitable()
        return len(outputs[0].hidden_states) - 1

    def _tokens(
        self, colours: NDArray[np.float32], depths: set[int], n_threads: int
    ) -> dict[int, NDArray[np.float32]]:
        import torch

        inner = depths - {self.n_blocks}
        output = self._run(colours, all_blocks=bool(inner))
        norm = getattr(self._model, "layernorm", torch.nn.Identity())
        with torch.inference_mode():
            states = {depth: norm(output.hidden_states[depth]) for depth in inner}
        states[self.n_blocks] = output.last_hidden_state
        grid = colours.shape[0] // self.patch, colours.shape[1] // self.patch
        return {depth: self._as_grid(state, grid) for depth, state in states.items()}

    def _run(self, colours: NDArray[np.float32], all_blocks: bool) -> Any:
        import torch

        if os.getpid() != self._process:
            # The OpenMP threads of the parent do not exist after a fork; torch would wait for them.
            torch.set_num_threads(1)
        batch = torch.tensor(np.ascontiguousarray(colours)).permute(2, 0, 1)[None]
        with torch.inference_mode():
            return self._model(pixel_values=batch, output_hidden_states=all_blocks, **self._options)

    def _as_grid(self, state: Any, grid: tuple[int, int]) -> NDArray[np.float32]:
        """Return a batch of one feature map, or of one list of tokens, as ``(*grid, width)``."""
        hidden, n_patches = state[0].numpy(), grid[0] * grid[1]
        if hidden.shape[1:] == grid:
            return hidden.transpose(1, 2, 0)
        if hidden.ndim != 2 or len(hidden) < n_patches:
            raise self._unsuitable()
        # The class token and any registers come before the patches.
        return hidden[-n_patches:].reshape(*grid, -1)

    def _unsuitable(self) -> ValueError:
        return ValueError(
            f"The model {self.name!r} is a {type(self._model).__name__}, which does not give one "
            "vector per image patch, in the patches' order. Expected a plain vision transformer "
            "(DINOv2, ViT) or a ResNet. For any other network, pass your own function as the "
            "extractor."
        )
