"""The files that a folder or a pattern names, so that no image is passed over in silence."""

import os
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from ._formats import FORMATS, absolute, conversions, extension, open_raster

Files = tuple[Path, ...]
"""An image's file, or one for each of its bands."""
Names = dict[Path, str]
"""Files in their natural order, each with the name by which it is paired."""

MASK_WORDS = r"(?:(?:cp_)?masks?|labels?|gt|seg|segmentation|annotations?)"
MASK_AFFIX = re.compile(rf"[_.\- /]{MASK_WORDS}$|(?<![^/]){MASK_WORDS}[_.\- /]")
ROLES = (
    rf"(?:{MASK_WORDS}|lbl|ann|groundtruth|gt(?:fine|coarse)_label(?:train)?ids|manual1|1stho"
    r"|images?|img|raw|rgb|sat|volume|training|test|leftimg8bit|ome|simple)"
)
ROLE_AFFIX = re.compile(rf"(?:[_.\- /]{ROLES})+$|(?<![^/]){ROLES}(?:[_.\- /]|(?=\d))")
"""What data sets add to a name to say whether the file is the image or the mask."""
WILDCARDS = {"**/": "((?:[^/]+/)*)", "**": "(.*)", "*": "([^/]*)"}
NO_IMAGES = re.compile(
    r"|\.(txt|[ct]sv|md|rst|log|(geo)?json|xml|ya?ml|toml|ini|cfg|db|html?|pdf|(doc|xls|ppt)x?|od."
    r"|py|ipynb|sh|ijm|skops|joblib|pkl|pickle|zip|shp|shx|dbf|prj|cpg|qix|qml|qg[sz]|gpkg)(\.gz)?"
)
"""The extensions of notes, tables, programs and shapes, which nobody expects to be labelled."""
PREDICTED = ".sklearn-dtf"
"""The subfolder by which the command's folders of results are known."""


def find_images(source: Any) -> list[Files]:
    """Return the images of a folder, a pattern or a file. Warn of what is left out."""
    names = find_files(source, warn=True)
    masks = masks_beside_pictures(names)
    _warn_left_out(masks, "They are taken for the masks of the pictures beside them.")
    paths = [path for path in names if path not in masks]
    arrays = [path for path in paths if extension(path) == ".npy"]
    if len(arrays) < len(paths):
        _warn_left_out(arrays, "Arrays beside pictures are read only by a pattern such as *.npy.")
        paths = [path for path in paths if extension(path) != ".npy"]
    return [(path,) for path in paths]


def masks_beside_pictures(names: Names) -> set[Path]:
    """Return the files that are named as the mask of another one, such as ``a_mask.png``."""
    pictures = {ROLE_AFFIX.sub("", name) for name in names.values() if not MASK_AFFIX.search(name)}
    return {
        path
        for path, name in names.items()
        if MASK_AFFIX.search(name) and ROLE_AFFIX.sub("", name) in pictures
    }


def find_files(source: Any, also: Sequence[str] = (), warn: bool = False) -> Names:
    """Return the image files of a folder, a pattern or a path, and those that end in ``also``.

    A file's name is its path in the folder, or what the pattern's stars stand for.
    """
    place = absolute(source)
    if place.is_file():
        return {place: _stem(place)}
    if not place.exists() and "*" not in str(place):
        raise FileNotFoundError(f"There is no file or folder {source}.")
    matches = _matches(place, "**/*") if place.is_dir() else _matches(*_split_pattern(place))
    # Where the extension is left open, a pattern also matches notes and what GDAL keeps beside.
    wanted = {*FORMATS, *also, None if place.is_dir() else extension(place) or None}
    names = {path: name for path, name in matches.items() if extension(path) in wanted}
    if not names and not place.is_dir():
        raise FileNotFoundError(f"No image file matches the pattern {source}.")
    if not names:
        raise ValueError(
            f"{source} holds no image files, such as PNG, JPEG, TIFF or NIfTI. For text or a rare "
            f'format, give a pattern such as "{Path(source, "*.csv")}".{conversions(matches)}'
        )
    if warn:
        _warn_of_unread(matches.keys() - names.keys(), names)
    return _one_for_each_image(names)


def band_files(bands: Any, parameter: str) -> list[Path]:
    """Return the files that a path, a pattern or a list of them names."""
    places = map(absolute, as_sources(bands, parameter))
    return [
        path for place in places for path in (find_files(place) if is_pattern(place) else [place])
    ]


def is_pattern(source: Any) -> bool:
    return "*" in str(source) and not absolute(source).exists()


def as_sources(given: Any, parameter: str) -> list[Any]:
    is_one = isinstance(given, str | os.PathLike) or not hasattr(given, "__iter__")
    sources = [given] if is_one else list(given)
    if not sources or not all(isinstance(source, str | os.PathLike) for source in sources):
        raise ValueError(
            f"{parameter} must be a path, or a list of at least one; got {type(given).__name__}."
        )
    return sources


def join_bands(images: Sequence[Files], endings: Sequence[str], n_channels: int) -> list[Files]:
    """Make one image of the files that hold its bands, for a model of ``n_channels``.

    ``endings`` are the :func:`band_endings` of the files that the model was trained on. Files with
    other names are joined only if all in their folder add up to one image.
    """
    by_image: dict[Path, list[tuple[int, Path]]] = defaultdict(list)
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(path for files in images for path in files):
        stem = _stem(path)
        if (ending := max(filter(stem.endswith, endings), key=len, default=None)) is not None:
            shared = path.with_name(f"{stem.removesuffix(ending)}*")
            by_image[shared].append((endings.index(ending), path))
        else:
            by_folder[path.parent].append(path)
    joined = [tuple(path for _, path in sorted(bands)) for bands in by_image.values()]
    for paths in by_folder.values():
        is_scene = 1 < len(paths) <= n_channels and _add_up(paths, len(endings), n_channels)
        joined += [tuple(paths)] if is_scene else [(path,) for path in paths]
    return joined


def _add_up(paths: Sequence[Path], n_files: int, n_channels: int) -> bool:
    """Tell whether the files are the bands of a map, or as many as made one image in training."""
    with suppress(ValueError, OSError):  # A damaged file is named when it is read.
        rasters = [open_raster(path) for path in paths]
        are_related = len(paths) == n_files or all(raster.place for raster in rasters)
        if are_related and sum(raster.n_bands for raster in rasters) == n_channels:
            warnings.warn(
                f"These are taken as the bands of one image, in this order: {listed(paths, 20)}.",
                stacklevel=2,
            )
            return True
    return False


def stem_of(files: Files) -> str:
    """Return the words with which all of an image's files begin, or else the first one's name."""
    stems = [path.name[: len(path.name) - len(extension(path))] for path in files]
    return _shared_words(stems) or stems[0]


def band_endings(files: Files) -> list[str]:
    """Return what tells the files of an image's bands apart, such as ``_b1`` and ``_b2``."""
    stems = [_stem(path) for path in files]
    shared = _shared_words(stems)
    return [stem.removeprefix(shared) for stem in stems] if len(files) > 1 else []


def listed(paths: Iterable[Path], limit: int = 5) -> str:
    names = [path.name for path in paths]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def folded(name: str) -> str:
    """Spell a name one way: in lower case, and with the accents that macOS keeps apart joined."""
    return unicodedata.normalize("NFC", name).casefold()


def _stem(path: Path) -> str:
    return folded(stem_of((path,)))


def _split_pattern(pattern: Path) -> tuple[Path, str]:
    """Return the folder before the first star, and the rest."""
    root = Path(*takewhile(lambda part: "*" not in part, pattern.parts))
    return root, pattern.relative_to(root).as_posix()


def _matches(root: Path, pattern: str) -> Names:
    parts = re.split(r"(\*\*/|\*\*|\*)", folded(pattern))
    regex = re.compile("".join(WILDCARDS.get(part, re.escape(part)) for part in parts), re.DOTALL)
    paths = _walk(root, None if "**" in pattern else pattern.count("/")) if root.is_dir() else []
    names = {}
    for path in sorted(paths, key=_file_order):
        if match := regex.fullmatch(folded(path.relative_to(root).as_posix())):
            stars = "/".join(match.groups())
            stars = stars.removesuffix(extension(path)) if pattern.endswith("*") else stars
            # A case's name often stands twice, for its folder and in its file.
            names[path] = "/".join(dict.fromkeys(filter(None, stars.split("/"))))
    return names


def _walk(folder: Path, depth: int | None) -> Iterator[Path]:
    """Yield the visible files of a folder, and those of its subfolders down to any ``depth``."""
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if not path.is_dir() or extension(path) == ".zarr":
            yield path
        elif not os.access(path, os.R_OK | os.X_OK):
            _warn_left_out([path], "You have no permission to open this subfolder.")
        elif depth or (depth is None and _may_hold_images(path)):
            yield from _walk(path, depth and depth - 1)


def _may_hold_images(subfolder: Path) -> bool:
    """Tell a subfolder from our own strokes and results, macOS's copies and links that loop."""
    is_extra = subfolder.name in ("probabilities", "objects")
    return not (
        subfolder.name in ("sklearn-dtf", "__MACOSX")
        or ((subfolder.parent if is_extra else subfolder) / PREDICTED).exists()
        or subfolder.resolve() in map(Path.resolve, subfolder.parents)
    )


def _file_order(path: Path) -> tuple[Any, ...]:
    return natural_order(str(path.parent)), natural_order(_stem(path)), path.name


def _warn_of_unread(others: Iterable[Path], images: Iterable[Path]) -> None:
    """Name the files of other formats, but not those that go with an image of the same name."""
    stems = {(path.parent, path.name.partition(".")[0]) for path in images}
    unread = [
        path
        for path in others
        if not NO_IMAGES.fullmatch(extension(path))
        and (path.parent, path.name.partition(".")[0]) not in stems
    ]
    advice = "A format that GDAL reads is taken by a pattern with its extension."
    _warn_left_out(unread, conversions(unread).strip() or advice)


def _warn_left_out(paths: Iterable[Path], reason: str) -> None:
    if names := listed(sorted(paths, key=_file_order)):
        warnings.warn(f"Some files are left out: {names}. {reason}", stacklevel=2)


def _one_for_each_image(names: Names) -> Names:
    """Keep the first of the files over which an OME image is spread, under the name they share."""
    kept, taken = {}, set[Path]()
    for path, name in names.items():
        if ".ome." in path.name.lower():
            if path.resolve() in taken:
                continue
            with suppress(ValueError, OSError):  # A damaged file is named when it is read.
                if len(group := open_raster(path).companions) > 1:
                    theirs = [names[other] for other in names if other.resolve() in group]
                    name = _shared_words(theirs) or name
                    taken |= group
        kept[path] = name
    return kept


def _shared_words(names: list[str]) -> str:
    words = zip(*(re.split(r"(?=[_.\- ])", name) for name in names), strict=False)
    return "".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, words))
