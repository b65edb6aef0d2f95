"""``report.html`` shows every result of a batch, and nothing in it runs."""

import base64
import io
import re
from pathlib import Path

import dask.array as da
import numpy as np
import PIL.Image
import pytest
from _discs import RADII, SHAPE, discs, fading_discs, write_discs
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_dtf._app import report
from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf._app.models import Model
from sklearn_dtf._app.segmentation import Segmentation, observed
from sklearn_dtf._app.skops_files import save_model
from sklearn_dtf.datasets._files import Layout

PREDICT = "predict model.skops in -o out"


def page():
    return Path("out/report.html").read_text(encoding="utf-8")


def pictures():
    found = re.findall('src="data:image/jpeg;base64,(.*?)"', page())
    return [PIL.Image.open(io.BytesIO(base64.b64decode(text))) for text in found]


def test_a_resumed_run_shows_all_images_with_the_least_certain_first(run, model, tmp_path):
    write_discs(tmp_path / "in", "a.png")
    Path("in/c.png").write_text("no picture")
    run(PREDICT)
    assert re.search("<li>.*c.png.*Could not read", page())
    write_discs(tmp_path / "in", "b.png", pixels=fading_discs(2))
    Path("in/c.png").unlink()
    run(PREDICT)
    assert re.findall("<b>(.*?)</b>", page()) == ["b.png", "a.png"]
    assert len(pictures()) == 2


def test_outlines_lie_on_the_edges_in_the_colour_of_their_class(run, field, model, tmp_path):
    save_model(Model(field, {1: ClassStyle("disc", "#00ff00")}), model)
    write_discs(tmp_path / "in", "a.png")
    run(PREDICT, "--objects", "disc")
    red, green, _ = np.moveaxis(np.array(pictures()[0], int), -1, 0)
    rows, columns = np.nonzero(green - red > 100)
    radii = RADII.min(axis=0)[rows // report.MOST_ZOOM, columns // report.MOST_ZOOM]
    assert len(radii) > 200
    assert np.percentile(abs(radii - 10), 90) < 3
    assert "objects: <b>2</b>" in page()


def test_names_stay_text_and_nothing_is_fetched(run, field, model, tmp_path):
    save_model(Model(field, {1: ClassStyle('"><script>alert(1)</script>')}), model)
    write_discs(tmp_path / "in", "a&lt;.png")
    run(PREDICT)
    assert "<script" not in page()
    assert all(text in page() for text in ("&lt;script&gt;alert(1)", "a&amp;lt;.png"))
    assert not re.search(r'href|url\(|src="(?!data:)', page())


def test_more_certain_images_get_smaller_pictures(run, model, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "N_LARGE", 1)
    monkeypatch.setattr(report, "N_SMALL", 2)
    write_discs(tmp_path / "in", "a.png", "b.png", "c.png", "d.png")
    run(PREDICT)
    assert [picture.width for picture in pictures()] == [256, report.SMALL, report.SMALL]
    assert page().count("<figure") == 4


@settings(max_examples=5, deadline=None)
@given(st.integers(5, 40), st.integers(10, 64))
def test_tiles_give_the_areas_and_the_picture_of_the_whole(field, side, n_sampled):
    image = np.ma.masked_less(discs(1), 45)
    results = []
    for is_tiled in (False, True):
        found = Segmentation(Model(field), image, Layout(SHAPE), None, None, print)
        labels = found.labels
        if is_tiled:
            found._counts.clear()
            found.labels = observed(da.from_array(labels, side, asarray=False), found._count)
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(report.SAMPLED_SIDE, 2, n_sampled)
            shown = report.Preview(found)
        for _ in range(2 * is_tiled):
            found.labels.compute(scheduler="synchronous")
        results.append((found.area_rows(), shown.pictures()))
    assert results[0] == results[1]
    assert [row["pixels"] for row in results[0][0]] == np.bincount(labels.compressed())[1:].tolist()
