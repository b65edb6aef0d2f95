"""Which file of labels belongs to which image."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._images.image import whole
from ._formats import (
    ANNOTATIONS,
    FORMATS,
    absolute,
    conversions,
    extension,
    is_annotation,
    open_raster,
)
from ._listing import (
    MASK_AFFIX,
    ROLE_AFFIX,
    Files,
    Names,
    as_sources,
    find_files,
    find_images,
    folded,
    is_pattern,
    listed,
    masks_beside_pictures,
    stem_of,
)
from ._masks import is_photograph

BAND_NUMBER = re.compile(r"_00\d\d$|[_.\- ](b|band_?)\d\d?a?$")
"""As nnU-Net numbers the files of one image, from ``_0000``, or as satellites do, from ``_B1``."""
IMAGE_EXTENSION = re.compile("|".join(f"{re.escape(end)}$" for end in FORMATS))


@dataclass(frozen=True)
class Pairing:
    labels_of: dict[Files, Path]
    """In the natural order of the images."""
    unlabelled: list[Path]
    """The images that have no labels."""
    strays: list[Path]
    """The files of labels that have no image."""

    def check(self, partial: bool, advice: str = "") -> None:
        """Refuse labels without an image and, unless ``partial``, images without labels."""
        alone = {"image(s) have no mask": self.unlabelled, "mask(s) have no image": self.strays}
        told = "".join(f"{len(x)} {what}: {listed(x)}. " for what, x in alone.items() if x)
        if self.strays or not self.labels_of:
            raise ValueError(
                f"{told}A mask has the name of its image, as in img1.jpg and img1.png or "
                "img1_mask.png. For other endings, or to choose among the files, give patterns in "
                'which * is the shared name, such as "images/*_dapi.tif" and "masks/*_nuclei.png". '
                "If there is a file for each class or object, merge an image's into one mask."
                + advice
            )
        if self.unlabelled and not partial:
            raise ValueError(f"{told}To load only the images that have one, pass partial=True.")


def list_images(images: Any) -> list[Files]:
    """Return the images of a folder or a pattern, or of a list with one for each channel."""
    sources = as_sources(images, "images")
    if len(sources) == 1:
        return find_images(sources[0])
    return list(_by_channel([find_files(source) for source in sources]).values())


def pair_files(images: Any, labels: Any) -> Pairing:
    """Pair the images of a folder, a pattern or a list of them with their labels, by name.

    One file of labels also goes with one image of any name. If it is named for none of the files
    of a pattern, those are the bands of one scene.
    """
    given = as_sources(images, "images")
    sources = [find_files(source, warn=True) for source in given]
    found = find_files(labels, ANNOTATIONS)
    is_one_file = absolute(labels).is_file()
    scene = Pairing({tuple(path for names in sources for path in names): absolute(labels)}, [], [])
    if is_one_file and all(len(names) == 1 for names in sources):
        return scene
    found = _without_pictures(found, sources[0])
    sources = [{path: names[path] for path in names if path not in found} for names in sources]
    pairing = _pair(_by_channel(sources), found, masks_beside_pictures(sources[0]))
    if pairing.labels_of:
        return pairing
    if is_one_file and all(map(is_pattern, given)):
        return scene
    beside = absolute(labels).iterdir() if absolute(labels).is_dir() else []
    pairing.check(partial=True, advice=conversions(beside))
    return pairing


def _without_pictures(found: Names, images: Names) -> Names:
    """Return the labels among the files that were found, which may lie beside their pictures."""
    rasters = {path for path in found if not is_annotation(path)}
    images = {path: name for path, name in images.items() if not is_annotation(path)}
    if images.keys() < rasters:  # The images' pattern is the narrower.
        return {path: name for path, name in found.items() if path not in images}
    unmarked = {path for path in rasters if not MASK_AFFIX.search(found[path])}
    is_mixed = 0 < len(unmarked) < len(found)
    if rasters == images.keys() or (is_mixed and _is_picture(min(unmarked))):
        return {path: found[path] for path in found if path not in unmarked}
    return found


def _is_picture(path: Path) -> bool:
    with suppress(ValueError, OSError):  # A damaged file is named when it is read.
        raster = open_raster(path)
        return bool(raster.is_lossy) or is_photograph(raster.read(whole(raster.shape))[..., 0])
    return False


def _by_channel(sources: list[Names]) -> dict[str, Files]:
    """Return each image's files, one from each source."""
    channels = []
    for names in sources:
        namesakes = defaultdict(list)
        for path, name in names.items():
            namesakes[name].append(path)
        channels.append({name: _only(paths, name) for name, paths in namesakes.items()})
        if odd := channels[-1].keys() ^ channels[0].keys():
            raise ValueError(
                f"The image {min(odd)!r} lacks a file for one of its channels. Each folder or "
                "pattern in images must give one file for each image."
            )
    return {name: tuple(files[name] for files in channels) for name in channels[0]}


def _only(paths: list[Path], name: str) -> Path:
    """Choose among files of one name. Beside a raster, arrays and annotations are other work."""
    paths = [path for path in paths if extension(path) != ".npy"] or paths
    paths = [path for path in paths if not is_annotation(path)] or paths
    if len(paths) > 1:
        raise ValueError(
            f"{paths[0]} and {paths[1].name} both stand for the image {name!r}. Rename one, or "
            f"choose by a pattern such as *{extension(paths[1])}."
        )
    return paths[0]


def _pair(images: dict[str, Files], labels: Names, other_masks: set[Path]) -> Pairing:
    index = defaultdict(list)
    for name, files in images.items():
        for key in _image_keys(name, files):
            index[key].append(name)
    candidates, strays, images = defaultdict(list), [], dict(images)
    for path, name in labels.items():
        group = next((index[key] for key in _label_keys(name) if key in index), [])
        if _is_one_image(group, name) and group[0] in images:
            images[group[0]] += tuple(file for band in group[1:] for file in images.pop(band, ()))
            candidates[group[0]].append(path)
        else:
            strays.append(path)
    labels_of = {
        images[name]: _only(candidates[name], name) for name in images if name in candidates
    }
    unlabelled = [files[0] for files in images.values() if files not in labels_of]
    # Notes on the data set are often JSON or ZIP too, and arrays its features or results.
    extras = (".json", ".zip", ".npy") if labels_of else ()
    return Pairing(
        labels_of,
        [path for path in unlabelled if extension(path) not in extras and path not in other_masks],
        [path for path in strays if extension(path) not in extras],
    )


def _image_keys(name: str, files: Files) -> set[tuple[str, str]]:
    """Return the names by which a file of labels may know an image."""
    stem, core = folded(stem_of(files[:1])), ROLE_AFFIX.sub("", BAND_NUMBER.sub("", name))
    return {
        ("name", name),
        ("flat", name.replace("/", "_")),
        ("stem", stem),
        ("core", core),
        ("core", ROLE_AFFIX.sub("", name)),
    }


def _label_keys(name: str) -> list[tuple[str, str]]:
    """Return what a file of labels may call its image, the surest first."""
    # Labkit and QuPath keep the image's extension, and its predictions may have another.
    plain = IMAGE_EXTENSION.sub("", MASK_AFFIX.sub("", name))
    return [
        ("name", name),
        ("name", plain),
        ("stem", name),
        ("stem", plain),
        ("core", ROLE_AFFIX.sub("", plain)),
        ("core", ROLE_AFFIX.sub("", name)),
        # Predictions lie in one folder, and have their subfolders' names only where they need them.
        ("flat", plain.replace("/", "_")),
        ("name", plain.rpartition("/")[2]),
    ]


def _is_one_image(names: list[str], label_name: str) -> bool:
    """Tell whether the files that a mask may belong to are one image, or the bands of one."""
    if len(names) == 1:  # A lone frame_0007 is not the image of frame_mask.
        number = BAND_NUMBER.search(names[0])
        return not number or number[0] == "_0000" or number[0][1:] in label_name
    is_counted = all(name.endswith(f"_{n:04}") for n, name in enumerate(names))
    is_satellite = all(BAND_NUMBER.search(name) and not name[-4:].isdecimal() for name in names)
    return bool(names) and (is_counted or is_satellite)
