"""Separate objects, such as cells, grains or trees, as maps that number each one."""

from ._segmenter import ObjectSegmenter
from ._watershed import split_objects

__all__ = ["ObjectSegmenter", "split_objects"]
