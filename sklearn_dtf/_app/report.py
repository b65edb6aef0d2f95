"""``report.html``: a page on which to check a batch. It needs no other file, and has no script."""

import html
from collections.abc import Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from .._score_table import printable
from .manifests import Manifest, read_details
from .models import Model
from .preview import LARGE, SMALL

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
