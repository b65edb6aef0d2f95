"""Pretrained networks as the ``extractor`` of :class:`~sklearn_dtf.ImageFeatures`."""

from ._pretrained import PretrainedExtractor

__all__ = ["PretrainedExtractor"]
