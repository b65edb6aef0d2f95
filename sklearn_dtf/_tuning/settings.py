"""The field's parameters, with ``None`` for what the training data have yet to decide."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from .._model.upsampling import Upsampler
from .._validation.offsets import Scope

FROM_SIZES = ("n_estimators", "max_depth", "min_samples_leaf", "reach")


@dataclass(frozen=True)
class Choices:
    objective: str | None = None
    inference: str | None = None
    stride: int | None = None
    scopes: tuple[Scope, ...] | None = None
    pairwise_depth: int | None = None
    unary_sigma: float | None = None
    pairwise_sigma: float | None = None
    n_estimators: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int | None = None
    reach: int | None = None
    position: bool | None = None
    normalize: bool | None = None
    n_stages: int | None = None
    symmetries: tuple[int, ...] | None = None
    textures: bool | None = None
    upsampler: Upsampler | None = None


@dataclass(frozen=True)
class Settings(Choices):
    max_features: Any = "auto"
    max_samples: float | None = None
    knows_shares: bool = False
    """Whether the user gave the classes' shares of the area."""
    has_pairwise_prior: bool = False
    """Whether the user gave ``pairwise_sigma``, which then holds for all those weights alike."""

    @classmethod
    def given(cls, **params: Any) -> Self:
        """Return the settings for an estimator's parameters; ``"auto"`` leaves one open."""
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in params.items()}
        return cls(**{k: v for k, v in plain.items() if not (isinstance(v, str) and v == "auto")})

    def fill(self, **choices: Any) -> Self:
        """Return the settings with ``choices`` wherever they are still open."""
        return replace(self, **{k: v for k, v in choices.items() if getattr(self, k) is None})

    def searched(self, given: "Settings") -> Choices:
        """Return the choices worth keeping: not the user's, nor those that follow from sizes."""
        names = [field.name for field in fields(Choices) if field.name not in FROM_SIZES]
        return Choices(**{n: getattr(self, n) for n in names if getattr(given, n) is None})

    def continuing(self, earlier: "Choices") -> Self:
        """Fill in the choices of an earlier fit, as far as they hold for these settings."""
        if self.objective not in (None, earlier.objective):
            names = ("stride", "position", "normalize")
            return self.fill(**{name: getattr(earlier, name) for name in names})
        return self.fill(**vars(earlier))

    def n_candidates(self, usual: int) -> int:
        """Return how many tests are candidates at a time."""
        return max(usual, self.max_features) if isinstance(self.max_features, int) else usual

    def n_tried(self, n_candidates: int, usual_share: float = 1 / 8) -> int:
        """Return how many of the candidate tests a node tries."""
        rule = self.max_features
        if isinstance(rule, float):
            return max(int(rule * n_candidates), 1)
        named = {
            "auto": int(usual_share * n_candidates),
            "sqrt": math.isqrt(n_candidates),
            "log2": n_candidates.bit_length() - 1,
            None: n_candidates,
        }
        return int(named.get(rule, rule))
