"""A small U-Net, trained from scratch on one thread for a given processor time.

It takes images or volumes, grey or with their channels last. Negative labels are void.
"""

import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

WIDTHS = {2: (8, 16, 32, 64), 3: (8, 16, 32)}
CROP_SIDE = {2: 96, 3: 24}
BATCH = 4
PEAK_RATE, WARM_UP = 6e-3, 0.1
LAYERS = {
    2: (nn.Conv2d, nn.BatchNorm2d, nn.functional.max_pool2d),
    3: (nn.Conv3d, nn.BatchNorm3d, nn.functional.max_pool3d),
}


class Level(nn.Module):
    """Two convolutions; then, above the lowest level, all levels below and two more."""

    def __init__(self, ndim: int, n_inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        convolution, norm, self.pool = LAYERS[ndim]
        width, *deeper = widths

        def twice(first: int) -> nn.Sequential:
            layers = nn.Sequential()
            for before, after in pairwise((first, width, width)):
                layers.append(convolution(before, after, 3, padding=1, bias=False))
                layers.extend([norm(after), nn.ReLU()])
            return layers

        self.enter = twice(n_inputs)
        self.below = Level(ndim, width, deeper) if deeper else None
        self.leave = twice(width + deeper[0]) if deeper else None

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        maps = self.enter(maps)
        if self.below is None:
            return maps
        coarse = nn.functional.interpolate(self.below(self.pool(maps, 2)), maps.shape[2:])
        return self.leave(torch.cat([maps, coarse], dim=1))


def fit(
    X: Sequence[NDArray[Any]],
    y: Sequence[NDArray[Any]],
    seconds: float,
    upright: bool = False,
    normalize: bool = False,
    seed: int = 0,
    balanced: bool = False,
) -> Callable[[NDArray[Any]], NDArray[np.float32]]:
    """Return a function from an image to probabilities, with the classes last.

    Images are flipped and turned in training; if ``upright``, only left to right. ``normalize``
    standardises each image by itself, and ``balanced`` weights the loss by the classes' rarity.
    """
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rng, ndim = np.random.default_rng(seed), y[0].ndim

    def channels_last(image: NDArray[Any]) -> NDArray[np.float32]:
        values = np.asarray(image, np.float32).reshape(*image.shape[:ndim], -1)
        return (values - values.mean()) / values.std() if normalize else values

    some = np.concatenate([own.reshape(-1, own.shape[-1])[::37] for own in map(channels_last, X)])
    mean, deviation = some.mean(axis=0), some.std(axis=0)

    def tensor(image: NDArray[Any]) -> torch.Tensor:
        return torch.tensor((channels_last(image) - mean) / deviation).movedim(-1, 0).contiguous()

    examples = [
        (tensor(image), torch.tensor(labels.astype(np.int64)), np.argwhere(labels >= 0)[::7])
        for image, labels in zip(X, y, strict=True)
        if (labels >= 0).any()
    ]
    side = min(CROP_SIDE[ndim], *(min(labels.shape) for labels in y))

    def draw() -> tuple[torch.Tensor, torch.Tensor]:
        image, labels, labelled = examples[rng.integers(len(examples))]
        starts = labelled[rng.integers(len(labelled))] - rng.integers(side, size=ndim)
        window = [slice(at, at + side) for at in starts.clip(0, np.array(labels.shape) - side)]
        image, labels = image[:, *window], labels[*window]
        if ndim == 2:
            axes = [axis for axis in (-1, -2)[: 2 - upright] if rng.random() < 0.5]
            image, labels = image.flip(axes), labels.flip(axes)
            if not upright and rng.random() < 0.5:
                image, labels = image.mT, labels.mT
        return image, labels

    counts = np.bincount(np.concatenate([labels[labels >= 0] for labels in y]))
    weights = torch.tensor(counts.mean() / counts, dtype=torch.float32) if balanced else None
    loss = nn.CrossEntropyLoss(weights, ignore_index=-1)
    last = LAYERS[ndim][0](WIDTHS[ndim][0], len(counts), 1)
    network = nn.Sequential(Level(ndim, len(mean), WIDTHS[ndim]), last)
    optimizer, start = torch.optim.AdamW(network.parameters()), time.process_time()
    while (spent := (time.process_time() - start) / seconds) < 1:
        rise, fall = 0.05 + spent / WARM_UP, (1 - spent) / (1 - WARM_UP)
        optimizer.param_groups[0]["lr"] = PEAK_RATE * min(rise, fall)
        images, labels = map(torch.stack, zip(*(draw() for _ in range(BATCH)), strict=True))
        optimizer.zero_grad()
        loss(network(images), labels).backward()
        optimizer.step()
    network.eval()

    def predict_proba(image: NDArray[Any]) -> NDArray[np.float32]:
        with torch.no_grad():
            return network(tensor(image)[None])[0].softmax(dim=0).movedim(0, -1).numpy()

    return predict_proba
