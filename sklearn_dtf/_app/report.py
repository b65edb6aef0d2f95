"""``report.html``: a page on which to check a batch. It needs no other file, and has no script.

Its pictures are drawn as each image is labelled, and wait in that image's manifest.
"""

import base64
import html
import io
import math
from collections.abc import Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor
from skimage.segmentation import find_boundaries

from .._images.sequences import load
from .._utils.wording import printable
from .manifests import Manifest, read_details
from .models import Model
from .segmentation import Corner, Segmentation, observed

LARGE, SMALL = 640, 160
"""The longer side of the two pictures, in pixels."""
MOST_ZOOM = 4
TINT = 0.2
"""How strongly a class's colour covers it, where outlines alone would not tell the classes."""
SAMPLED_SIDE = {2: 2 * LARGE, 3: LARGE // 2}
"""The most pixels along an axis that are kept of an image, and of a volume."""
CONTRAST_PERCENTILES = 0.2, 99.8
N_LARGE, N_SMALL = 24, 2000
"""So many images get a large picture, and so many more a small one. Any others get none."""

HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Labelled images</title>
<style>
body {{ font: 14px system-ui, sans-serif; margin: 1.5em; color: #222; background: #f4f4f4 }}
main {{ display: grid; gap: 8px; grid-template-columns: repeat(auto-fill, minmax(200px, 1fr)) }}
figure {{ margin: 0; padding: 8px; background: white; overflow-wrap: anywhere; font-size: 12px }}
figure {{ content-visibility: auto; contain-intrinsic-size: auto 300px }}
figure.large {{ grid-column: span 3; font-size: inherit }}
img {{ display: block; width: 100%; max-height: {LARGE}px; object-fit: contain }}
figcaption {{ margin: 6px 0 2px }}
figcaption span {{ float: right; color: #666 }}
table {{ width: 100%; font-size: inherit; border-spacing: 0 2px }}
td + td {{ text-align: right; padding-left: 6px }}
td:first-child {{ border-left: 12px solid; padding-left: 6px }}
li {{ color: #a00; overflow-wrap: anywhere }}
</style></head><body>
"""
ORDER = (
    "The least certain come first. <i>Uncertainty</i> is the share of pixels that the model itself "
    "expects to have labelled wrongly. Of a volume one slice is shown, and of a time lapse the "
    "middle frame."
)


def write_report(
    path: Path,
    model: Model,
    target: Path,
    results: dict[str, tuple[str, Manifest]],
    failures: Sequence[tuple[str, str]],
) -> None:
    """``results`` has each image's name and manifest, by the stem of its files in ``target``."""
    stems = sorted(results, key=lambda stem: -results[stem][1].uncertainty)
    sides = chain(repeat(LARGE, N_LARGE), repeat(SMALL, N_SMALL), repeat(None))
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"{HEAD}<h1>Labelled images: {len(results)}</h1>\n")
        if failures:
            items = (f"<li><b>{_text(name)}</b>: {_text(cause)}</li>" for name, cause in failures)
            file.write(f"<h2>Failed: {len(failures)}</h2>\n<ul>{''.join(items)}</ul>\n")
        file.write(f"<p>{ORDER}</p>\n<main>\n")
        for stem, side in zip(stems, sides, strict=False):
            jpeg = read_details(target, stem)["pictures"].get(str(side)) if side else None
            file.write(_figure(model, *results[stem], jpeg, side == LARGE))
        file.write("</main></body></html>\n")


def _figure(model: Model, name: str, manifest: Manifest, jpeg: str | None, is_large: bool) -> str:
    picture = f'<img alt="" loading="lazy" src="data:image/jpeg;base64,{jpeg}">' if jpeg else ""
    frame = manifest.areas[len(manifest.areas) // 2].get("frame")
    rows = [row for row in manifest.areas if row.get("frame") == frame]
    return (
        f'<figure class="{"large" if is_large else "small"}">{picture}<figcaption>'
        f"<span>uncertainty {manifest.uncertainty:.1%}</span><b>{_text(name)}</b></figcaption>"
        f"<table>{''.join(map(_row, rows, model.outline_colors))}</table></figure>\n"
    )


def _row(row: dict[str, Any], color: str) -> str:
    area = f"{row['area']:,.0f}" if row["area"] >= 1000 else f"{row['area']:.4g}"
    count = f", objects: <b>{row['objects']}</b>" if "objects" in row else ""
    name = row["class"] if isinstance(row["class"], str) else f"class {row['class']}"
    return (
        f'<tr><td style="border-color:{color}">{_text(name)}{count}</td>'
        f"<td>{area} {_text(row['unit'])}</td><td>{row['fraction']:.1%}</td></tr>"
    )


def _text(value: object) -> str:
    return html.escape(printable(value))


class Preview:
    """Keeps a sample of the labels as they are computed, and draws their outlines on the image."""

    def __init__(self, found: Segmentation) -> None:
        self._found, shape = found, found.layout.shape
        self._step = math.ceil(max(shape) / SAMPLED_SIDE[len(shape)])
        self._classes = np.zeros([math.ceil(side / self._step) for side in shape], np.uint16)
        """Each sampled pixel's place among the classes, from 1. It is 0 where there is no data."""
        found.labels = observed(found.labels, self._sample)

    def _sample(self, labels: NDArray[Any], corner: Corner) -> None:
        sample = labels[tuple(slice(-start % self._step, None, self._step) for start in corner)]
        rest = self._classes[tuple(slice(math.ceil(start / self._step), None) for start in corner)]
        for place, label in enumerate(self._found.model.classes, start=1):
            rest[np.ma.nonzero(sample == label)] = place

    def pictures(self) -> dict[int, str]:
        """Return a JPEG in base 64 for each size."""
        found, index = self._found, self._slice()
        sampled = (slice(None, None, self._step),) * found.layout.ndim
        regions = classes = self._classes[index]
        colors = map(ImageColor.getrgb, ("black", *found.model.outline_colors))
        colored = Image.fromarray(np.array(list(colors), np.uint8)[classes])
        photograph = Image.fromarray(_in_colour(load(found.channels_last()[sampled][index])))
        if found.objects is not None:
            regions = np.ma.filled(found.objects[sampled][index], 0)
        if len(found.model.classes) > 2:
            photograph = Image.blend(photograph, colored, TINT)
        return {side: _draw(photograph, regions, colored, side) for side in (LARGE, SMALL)}

    def _slice(self) -> tuple[Any, ...]:
        """Return the index of what is shown of the sample: in a volume, the most varied slice."""
        shape, spacing = self._found.layout.shape, self._found.layout.spacing or (1, 1, 1)
        if len(shape) == 2:
            return ()
        # Slices are thicker than their pixels are wide, or else fewer.
        axis = min(range(3), key=lambda axis: (-spacing[axis], shape[axis]))
        changes = np.diff(np.moveaxis(self._classes, axis, 0))
        return (slice(None),) * axis + (int(np.count_nonzero(changes, axis=(1, 2)).argmax()),)


def _draw(photograph: Image.Image, regions: NDArray[Any], colored: Image.Image, side: int) -> str:
    """Resize first, so that outlines are one pixel wide. They take ``colored``'s pixels."""
    zoom = min(side / max(photograph.size), MOST_ZOOM)
    size = [max(round(n * zoom), 1) for n in photograph.size]
    resized = Image.fromarray(regions.astype(np.int32)).resize(size, Image.Resampling.NEAREST)
    outlines = Image.fromarray(find_boundaries(np.asarray(resized), mode="inner"))
    picture = photograph.resize(size, Image.Resampling.BILINEAR)
    picture.paste(colored.resize(size, Image.Resampling.NEAREST), mask=outlines)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=60, subsampling=0)
    return base64.b64encode(jpeg.getvalue()).decode()


def _in_colour(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the first three channels as bytes; two show as magenta and green, and one as grey.

    Each channel's contrast is stretched, unless the image is a colour picture already.
    """
    image = np.ma.atleast_3d(image)
    if image.dtype == np.uint8 and image.shape[-1] in (3, 4):
        return np.ma.filled(image[..., :3], 0)
    channels = [_stretched(channel) for channel in np.moveaxis(image[..., :3], -1, 0)]
    return np.dstack((3 * channels)[:3]).astype(np.uint8)


def _stretched(channel: NDArray[Any]) -> NDArray[np.float64]:
    values = np.ma.masked_invalid(channel.astype(np.float32))
    limits = np.percentile(values.compressed() if values.count() else 0, CONTRAST_PERCENTILES)
    return np.interp(values.filled(-np.inf), limits, (0, 255))
