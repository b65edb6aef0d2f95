"""Find the image files of a folder or a pattern, and the mask that belongs to each."""

import glob
import os
import re
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from ._formats import ANNOTATIONS, FORMATS, PICTURES, absolute, conversions, extension, open_raster

Named = list[tuple[str, Path]]
"""Files, each with the name by which it is paired."""
Channels = tuple[Path, ...]
"""The files of one image."""

MASK_WORDS = r"(?:masks?|labels?|gt|seg|segmentation|annotation)"
MASK_AFFIX = re.compile(rf"[_.\- ]{MASK_WORDS}$|^{MASK_WORDS}[_.\- ]")
ROLES = (
    rf"(?:{MASK_WORDS}|lbl|ann|groundtruth|gt(?:fine|coarse)_label(?:train)?ids|manual1|1stho"
    r"|images?|img|raw|rgb|sat|volume|training|test|leftimg8bit|ome|simple)"
)
ROLE_AFFIX = re.compile(rf"(?:[_.\- ]{ROLES})+$|^{ROLES}(?:[_.\- ]|(?=\d))")
"""What data sets add to a name to say whether the file is the image or the mask."""
CHANNEL_NUMBER = re.compile(r"_00\d\d$")
"""As nnU-Net numbers the files of one image, from ``_0000``."""


def list_images(images: Any) -> list[Channels]:
    """Return the images of a folder, a pattern or a list of them, in their natural order."""
    sources = [_find(source) for source in _sources(images, "images")]
    # Arrays beside pictures are mostly their features or results.
    sources = [_pictures(named) or named for named in sources]
    if len(sources) == 1:
        return [(path,) for _, path in sources[0]]
    return list(_by_channel(sources).values())


def pair_files(
    images: Any, masks: Any, partial: bool, strays: list[Path] | None = None
) -> tuple[list[Channels], list[Path]]:
    """Return the images and, in the same order, their masks.

    Masks without an image are an error, unless there is a list ``strays`` to add them to.
    """
    sources = [_find(source) for source in _sources(images, "images")]
    found = _find(masks, ANNOTATIONS)
    if absolute(masks).is_file() and all(len(named) == 1 for named in sources):
        return [tuple(named[0][1] for named in sources)], [absolute(masks)]
    mask_files = [file for file in found if extension(file[1]) not in ANNOTATIONS]
    if len(sources) == 1 and sources[0] == mask_files:
        mask_files = [(name, path) for name, path in mask_files if MASK_AFFIX.search(name)]
    taken = {path for _, path in mask_files}
    if len(sources) == 1 and {path for _, path in sources[0]} < taken:
        taken -= {path for _, path in sources[0]}  # The images' pattern is the narrower.
    mask_files = [file for file in mask_files if file[1] in taken]
    sources = [[file for file in named if file[1] not in taken] for named in sources]
    # Beside masks, annotation files are what those were made from, or some other work.
    drawn = [file for file in found if extension(file[1]) in ANNOTATIONS]
    try:
        return _pair(sources, mask_files or drawn, partial, strays)
    except ValueError as error:
        try:  # Arrays that do not pair up are some other work, kept beside the pictures.
            sources = [_pictures(named) or named for named in sources]
            return _pair(sources, _pictures(mask_files) or drawn or mask_files, partial, strays)
        except ValueError:
            beside = absolute(masks).iterdir() if absolute(masks).is_dir() else []
            raise ValueError(f"{error}{conversions(beside)}") from None


def band_files(bands: Any, name: str) -> list[Path]:
    """Return the files that a path, a pattern or a list of them names."""
    sources = map(absolute, _sources(bands, name))
    return [file for path in sources for file in _matches(path)]


def _sources(given: Any, name: str) -> list[Any]:
    is_one = isinstance(given, str | os.PathLike) or not hasattr(given, "__iter__")
    sources = [given] if is_one else list(given)
    if not sources or not all(isinstance(source, str | os.PathLike) for source in sources):
        raise ValueError(
            f"{name} must be a path, or a list of at least one; got {type(given).__name__}."
        )
    return sources


def _matches(path: Path, also: tuple[str, ...] = ()) -> list[Path]:
    if path.exists() or "*" not in str(path):
        return [path]
    found = map(Path, glob.glob("*".join(map(glob.escape, str(path).split("*")))))
    # Where the extension is left open, a pattern also matches notes and what GDAL keeps beside.
    wanted = {*FORMATS, *also, extension(path) or None}
    files = [file for file in found if extension(file) in wanted and not file.is_dir()]
    if not files:
        raise FileNotFoundError(f"No image file matches the pattern {path}.")
    return sorted(files, key=lambda file: (natural_order(str(file.parent)), *_file_order(file)))


def _find(source: Any, also: tuple[str, ...] = ()) -> Named:
    """Return the image files of a folder, a pattern or a path, and those that end in ``also``."""
    place = absolute(source)
    if place.is_file():
        return [(_stem(place), place)]
    if not place.is_dir():
        if "*" not in str(place):
            raise FileNotFoundError(
                f"Expected a folder of image files, but there is none at {place}."
            )
        pattern = "(.*)".join(map(re.escape, re.split(r"\*+", str(place))))
        named = []
        for path in _matches(place, also):
            match = re.fullmatch(pattern, str(path), re.IGNORECASE)
            assert match is not None
            *folders, last = match.groups()
            last = _stem(Path(last)) if str(place).endswith("*") else last
            # A case's name often stands twice, for its folder and in its file.
            named.append(("/".join(dict.fromkeys([*folders, last])).casefold(), path))
        return _one_for_each_image(named)
    visible = [path for path in place.iterdir() if not path.name.startswith(".")]
    files = [path for path in visible if extension(path) in (*FORMATS, *also) and not path.is_dir()]
    if not files:
        raise ValueError(
            f"{place} holds no image files ({', '.join([*FORMATS, *also])}). To search its "
            f"subfolders, give a pattern such as {os.path.join(source, '*', '*.png')}."
            + conversions(visible)
        )
    return _one_for_each_image([(_stem(path), path) for path in sorted(files, key=_file_order)])


def _one_for_each_image(named: Named) -> Named:
    """Keep the first of the files over which an OME image is spread, under the name they share."""
    kept, taken = [], set[Path]()
    for name, path in named:
        if ".ome." in path.name.lower():
            if path.resolve() in taken:
                continue
            with suppress(ValueError, OSError):  # A damaged file is named when it is read.
                if len(group := open_raster(path).companions) > 1:
                    names = [name for name, other in named if other.resolve() in group]
                    name = (len(names) > 1 and _shared_words(names)) or name
                    taken |= group
        kept.append((name, path))
    return kept


def _shared_words(names: list[str]) -> str:
    words = zip(*(re.split(r"(?=[_.\- ])", name) for name in names), strict=False)
    return "".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, words))


def _pictures(named: Named) -> Named:
    return [(name, path) for name, path in named if extension(path) in PICTURES]


def _by_channel(sources: list[Named]) -> dict[str, Channels]:
    channels = [_by_name(named) for named in sources]
    for files in channels:
        if odd := files.keys() ^ channels[0].keys():
            raise ValueError(
                f"The image {min(odd)!r} lacks a file for one of its channels. Each folder or "
                "pattern in images must give one file for each image."
            )
    return {name: tuple(files[name] for files in channels) for name in channels[0]}


def _pair(
    sources: list[Named], mask_files: Named, partial: bool, strays: list[Path] | None
) -> tuple[list[Channels], list[Path]]:
    images = _by_channel(sources)
    owners = {files[0].name.casefold(): name for name, files in images.items()}
    owners |= {_stem(files[0]): name for name, files in images.items()}
    owners |= {name: name for name in images}
    # Labkit and QuPath keep the image's extension, and its predictions may have another.
    owners = {f"{name}{end}": name for name in images for end in FORMATS} | owners
    owned = [
        (owners.get(name, owners.get(MASK_AFFIX.sub("", name))), name, path)
        for name, path in mask_files
    ]
    # Only what is left over is paired by the looser rules.
    free = images.keys() - {owner for owner, _, _ in owned}
    relatives = defaultdict(list)
    for name in sorted(free):
        relatives[ROLE_AFFIX.sub("", CHANNEL_NUMBER.sub("", name))].append(name)
    named = []
    for owner, name, path in owned:
        group = [] if owner is not None else relatives.get(ROLE_AFFIX.sub("", name), [])
        is_numbered = all(other.endswith(f"_{n:04}") for n, other in enumerate(group))
        if group and (is_numbered or (len(group) == 1 and not CHANNEL_NUMBER.search(group[0]))):
            owner = group[0]
            images[owner] += tuple(file for other in group[1:] for file in images.pop(other, ()))
        named.append((f"{name}/" if owner is None else owner, path))
    masks = _by_name(named)
    bare = [files[0].name for name, files in images.items() if name not in masks]
    unowned = [path for name, path in masks.items() if name not in images]
    is_paired = len(unowned) < len(masks)
    # Notes on the data set are often JSON too.
    unowned = [path for path in unowned if not (is_paired and extension(path) == ".json")]
    stray = [] if is_paired and strays is not None else [path.name for path in unowned]
    if stray or not masks or (bare and not partial):
        problems = [
            f"{len(alone)} {what}: {', '.join(alone[:5])}{', ...' if len(alone) > 5 else ''}. "
            for what, alone in [("image(s) have no mask", bare), ("mask(s) have no image", stray)]
            if alone
        ]
        remedy = (
            "A mask has the name of its image, as in img1.jpg and img1.png or img1_mask.png. For "
            "other endings, or to choose among the files, give patterns in which * is the shared "
            'name, such as "images/*_dapi.tif" and "masks/*_nuclei.png".'
            if stray or not masks
            else "To load only the images that have one, pass partial=True."
        )
        raise ValueError("".join(problems) + remedy)
    if strays is not None:
        strays += unowned
    names = [name for name in images if name in masks]
    return [images[name] for name in names], [masks[name] for name in names]


def _stem(path: Path) -> str:
    return path.name[: len(path.name) - len(extension(path))].casefold()


def _by_name(files: Named) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name, path in files:
        if found.setdefault(name, path) != path:
            raise ValueError(
                f"{found[name]} and {path.name} both stand for the image {name!r}. Rename one, "
                f"or choose by a pattern such as *{extension(path)}."
            )
    return found


def natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _file_order(path: Path) -> tuple[list[str | int], str]:
    return natural_order(_stem(path)), path.name
