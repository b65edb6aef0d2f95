"""Find the image files of a folder, and the mask that belongs to each."""

import re
from collections.abc import Iterable
from pathlib import Path

from ._files import EXTENSIONS

MASK_WORDS = r"(?:masks?|labels?|gt|seg|segmentation|annotation)"
MASK_AFFIX = re.compile(rf"[_.\- ]{MASK_WORDS}$|^{MASK_WORDS}[_.\- ]")


def list_files(folder: Path) -> list[Path]:
    """Return the image files of a folder, with numbers in their natural order."""
    if not folder.is_dir():
        raise FileNotFoundError(f"Expected a folder of image files, but there is none at {folder}.")
    files = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in EXTENSIONS and not path.name.startswith(".") and not path.is_dir()
    ]
    if not files:
        raise ValueError(
            f"{folder} holds no image files ({', '.join(EXTENSIONS)}). Subfolders are not searched."
        )
    return sorted(files, key=_natural_order)


def pair_files(image_folder: Path, mask_folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the image files and, in the same order, their masks."""
    image_files, mask_files = list_files(image_folder), list_files(mask_folder)
    if image_folder.samefile(mask_folder):
        mask_files = [path for path in image_files if MASK_AFFIX.search(_stem(path))]
        image_files = [path for path in image_files if not MASK_AFFIX.search(_stem(path))]
    images = _by_name((_stem(path), path) for path in image_files)
    owners = {path.name.casefold(): name for name, path in images.items()}
    owners |= {name: name for name in images}
    masks = _by_name((_owner(_stem(path), owners), path) for path in mask_files)
    problems = [
        f"{len(alone)} {what}: {', '.join(alone[:5])}{', ...' if len(alone) > 5 else ''}."
        for what, files, partners in [
            (f"image(s) in {image_folder} have no mask", images, masks),
            (f"mask(s) in {mask_folder} have no image", masks, images),
        ]
        if (alone := [path.name for name, path in files.items() if name not in partners])
    ]
    if problems:
        raise ValueError(
            f"{' '.join(problems)} A mask has the name of its image, as in img1.jpg and img1.png "
            "or img1_mask.png. Add the missing files, or move the others away."
        )
    return list(images.values()), [masks[name] for name in images]


def _stem(path: Path) -> str:
    return path.stem.casefold()


def _owner(mask: str, owners: dict[str, str]) -> str:
    return owners.get(mask, owners.get(MASK_AFFIX.sub("", mask), mask))


def _by_name(files: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name, path in files:
        if found.setdefault(name, path) != path:
            raise ValueError(
                f"{found[name]} and {path.name} both stand for the image {name!r}. Rename one, "
                "or move it away."
            )
    return found


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", _stem(path))
    return [int(part) if part.isdecimal() else part for part in parts], path.name
