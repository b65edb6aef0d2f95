"""Generated stand-ins for two data sets of the Decision Tree Fields paper."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

Floats = NDArray[np.float64]

OCCLUDED = 128
BACKGROUND = 0
N_PARTS = 19

FIGURE_SHAPE = (72, 56)
PIXELS_PER_METRE = 34
FAR = 3.0


def occluded_characters(
    font_path: str | Path,
    n_images: int,
    side: int = 48,
    box: int = 12,
    margin: int = 8,
    seed: int = 0,
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return pieces of distinct Chinese characters with a grey box in the middle, and their ink.

    The characters are drawn from the 3,755 common ones of GB 2312. Paper is 255, ink 0 and the
    box ``OCCLUDED``. A piece is the box and its margin, cut at random from a square of ``side``.
    """
    rng = np.random.default_rng(seed)
    font = ImageFont.truetype(str(font_path), side - 2)
    size = box + 2 * margin
    ink = np.empty((n_images, size, size), np.uint8)
    glyphs = set()
    for index, code in enumerate(rng.choice(3755, n_images, replace=False)):
        character = bytes([0xB0 + code // 94, 0xA1 + code % 94]).decode("gb2312")
        canvas = Image.new("L", (side, side))
        ImageDraw.Draw(canvas).text((side / 2, side / 2), character, 255, font, anchor="mm")
        glyphs.add(canvas.tobytes())
        top, left = rng.integers(side - size + 1, size=2)
        ink[index] = np.asarray(canvas)[top : top + size, left : left + size] > 127
    if len(glyphs) < n_images / 2:
        raise ValueError(f"{font_path} has no Chinese characters. Pass a CJK font.")
    images = np.where(ink, 0, 255).astype(np.uint8)
    images[:, margin : margin + box, margin : margin + box] = OCCLUDED
    return images, ink


def depth_figures(n_images: int, seed: int = 0) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """Return noisy depth images of a figure in random poses, and its parts, 1 to ``N_PARTS``."""
    rng = np.random.default_rng(seed)
    depths, parts = zip(*(_render(_pose(rng), rng) for _ in range(n_images)), strict=True)
    return np.array(depths, np.float32), np.array(parts, np.uint8)


def _pose(rng: np.random.Generator) -> list[tuple[Floats, Floats, float]]:
    """Return each part as a capsule, in metres: x is right, y down and z away from the camera."""

    def turn(axes: str, *ranges: tuple[float, float]) -> Rotation:
        return Rotation.from_euler(axes, [rng.uniform(*limits) for limits in ranges], degrees=True)

    def chain(start: Floats, *bones: tuple[Rotation, float, float]) -> None:
        for rotation, length, radius in bones:
            end = start + rotation.apply([0, length, 0])
            capsules.append((start, end, radius))
            start = end

    capsules: list[tuple[Floats, Floats, float]] = []
    hips = turn("yz", (-60, 60), (-8, 8))
    trunk = hips * turn("xyz", (-10, 25), (-20, 20), (-15, 15))
    head = trunk * turn("xz", (-20, 20), (-20, 20))
    chain(trunk.apply([0, -0.52, 0]), (head, -0.19, 0.05), (head, -0.03, 0.095))
    capsules.append((hips.apply([-0.06, 0, 0]), hips.apply([0.06, 0, 0]), 0.11))
    for side in (-1, 1):
        for top, bottom, across, radius in [(-0.44, -0.3, 0.08, 0.1), (-0.28, -0.1, 0.05, 0.095)]:
            ends = trunk.apply([[side * across, top, 0], [side * across, bottom, 0]])
            capsules.append((ends[0], ends[1], radius))
        outwards = (-140, 15) if side > 0 else (-15, 140)
        arm = trunk * turn("yxz", (-70, 70), (-80, 30), outwards)
        forearm = arm * turn("x", (-130, 0))
        shoulder = trunk.apply([side * 0.2, -0.46, 0])
        chain(shoulder, (arm, 0.28, 0.05), (forearm, 0.24, 0.04), (forearm, 0.1, 0.045))
        thigh = hips * turn("xz", (-60, 25), (-30, 8) if side > 0 else (-8, 30))
        shin = thigh * turn("x", (0, 80))
        foot = shin * turn("x", (-100, -70))
        hip = hips.apply([side * 0.09, 0.06, 0])
        chain(hip, (thigh, 0.4, 0.075), (shin, 0.4, 0.055), (foot, 0.15, 0.045))
    return capsules


def _render(
    capsules: list[tuple[Floats, Floats, float]], rng: np.random.Generator
) -> tuple[Floats, NDArray[np.intp]]:
    """Project the capsules, each as a row of spheres, and keep the nearest surface."""
    scale = PIXELS_PER_METRE * rng.uniform(0.85, 1.05)
    centre = np.array(FIGURE_SHAPE) / 2 + rng.uniform(-3, 3, size=2)
    y, x = (np.indices(FIGURE_SHAPE) - centre[:, None, None]) / scale
    layers = [np.full(FIGURE_SHAPE, FAR)]
    for start, end, radius in capsules:
        spheres = np.linspace(start, end, 12)[..., None, None]
        bulge = radius**2 - (x - spheres[:, 0]) ** 2 - (y - spheres[:, 1]) ** 2
        surface = FAR - 1 + spheres[:, 2] - np.sqrt(bulge.clip(0))
        layers.append(np.where(bulge > 0, surface, np.inf).min(axis=0))
    return np.min(layers, axis=0) + rng.normal(0, 0.01, FIGURE_SHAPE), np.argmin(layers, axis=0)
