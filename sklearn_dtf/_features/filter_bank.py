"""The filters that a new model gets."""

from .channels import AnyFamily, Channels
from .invariants import Invariants
from .plain_maps import Components, Position
from .regions import Regions
from .textures import Textures

MIDDLE_SCALES = (1.4, 2.8)


def filter_bank(channels: Channels, stride: int, position: bool) -> tuple[AnyFamily, ...]:
    """Return the families of feature maps for a lattice. A table has only its columns.

    A fine lattice needs the shapes at a cell, and a coarse one the textures within it.
    """
    if not channels.ndim:
        return ()
    families: list[AnyFamily] = [Components()] if len(channels.center) > 1 else []
    if stride <= 2:
        families += [Invariants(colour_scales=MIDDLE_SCALES), Textures(blurs=(1.0,), other_level=0)]
    else:
        families += [Invariants(scales=MIDDLE_SCALES, n_pooled=0), Textures()]
    families.append(Regions())
    if position:
        families.append(Position())
    return tuple(families)
