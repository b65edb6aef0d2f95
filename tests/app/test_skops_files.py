"""A model from someone else runs none of their code."""

import copy
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from _discs import TRUTH, discs, read_picture, shows_the_discs, write_discs
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule
from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf._app.models import Model
from sklearn_dtf._app.skops_files import CONVERSION, load_model, save_model
from sklearn_dtf._persistence.state import to_plain
from sklearn_dtf.extractors import PretrainedExtractor
from sklearn_dtf.extractors._backbone import DEFAULT_MODEL, DEFAULT_REVISION
from sklearn_dtf.extractors._network_source import Affinity, NetworkSettings
from sklearn_dtf.objects import ObjectSegmenter


class Toucher:
    """To unpickle it makes a file."""

    def __reduce__(self):
        return Path.touch, (Path("touched").absolute(),)


def changed(field, path, **attributes):
    other = copy.copy(field)
    vars(other).update(attributes)
    skops.io.dump(other, path)
    return path


def test_a_saved_model_is_a_plain_field_and_keeps_its_classes(field, tmp_path):
    path, styles = tmp_path / "m.skops", {1: ClassStyle("Zellkern ä", "#ff0000"), 2: ClassStyle()}
    save_model(Model(field, styles, True, ["_a", "_b"]).with_threads(3), path)
    assert (opened := load_model(path)) == Model(opened.field, styles, True, ["_a", "_b"])
    trusted = skops.io.get_untrusted_types(file=path)
    assert all(name.startswith("sklearn_dtf.") for name in trusted)
    plain = skops.io.load(path, trusted=trusted)
    assert plain.n_jobs is None
    np.testing.assert_array_equal(plain.predict([discs(1)]), field.predict([discs(1)]))


def test_classes_last_through_saving_in_python_but_not_through_a_new_fit(field, tmp_path):
    path, styles = tmp_path / "m.skops", {1: ClassStyle("nucleus", "#ff0000")}
    save_model(Model(field, styles, True, ["_a"]), path)
    plain = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    skops.io.dump(make_pipeline(plain, IoUDecisionRule().fit(plain.transform([discs()]))), path)
    assert (opened := load_model(path)) == Model(opened.estimator, styles, True, ["_a"])
    skops.io.dump(plain.set_params(n_estimators=2).fit([discs()], [TRUTH]), path)
    assert (opened := load_model(path)) == Model(opened.estimator)


def test_the_classes_that_an_earlier_release_noted_on_the_field_are_kept(tmp_path):
    field = DecisionTreeField(2, n_stages=1).fit([np.dstack([discs(0), discs(1)])], [TRUTH])
    classes = [{"label": 1, "name": "nucleus", "color": "#ff0000"}]
    notes = {"classes": classes, "stored_values": True, "n_files": 2}
    opened = load_model(changed(field, tmp_path / "m.skops", _notes=notes))
    assert opened == Model(
        opened.field, {1: ClassStyle("nucleus", "#ff0000")}, True, ["_0000", "_0001"]
    )
    assert not hasattr(opened.field, "_notes")


@pytest.mark.parametrize("name", ["model.joblib", "model.skops"])
def test_a_pickle_is_not_opened(run, tmp_path, name):
    joblib.dump(Toucher(), name)
    write_discs(tmp_path / "in", "a.png")
    done = run(f"predict {name} in -o out")
    assert done.status == 1
    assert CONVERSION in done.err
    assert not Path("touched").exists()


def test_the_conversion_that_is_told_works(field, tmp_path):
    joblib.dump(field, old := tmp_path / "old.joblib")
    subprocess.run([sys.executable, "-c", CONVERSION, old, tmp_path / "new.skops"], check=True)
    assert shows_the_discs(load_model(tmp_path / "new.skops").field.predict([discs(1)])[0])


@pytest.mark.parametrize(
    ("attributes", "told"),
    [
        ({"features": ImageFeatures(extractor=eval)}, "builtins.eval"),
        ({"features": ImageFeatures(extractor=np.sqrt)}, "sqrt"),
        ({"predict": save_model}, "skops_files.save_model"),
        ({"init_": LogisticRegression()}, "LogisticRegression"),
        ({"classes": np.array([[LogisticRegression()]], object)}, "LogisticRegression"),
        ({"features": ImageFeatures(extractor=PretrainedExtractor("someone/else"))}, "someone"),
        ({"init": [ImageFeatures(extractor=PretrainedExtractor("./weights"))]}, "weights"),
        ({"_notes": {"classes": [{"label": 1, "name": "a", "color": "<b>"}]}}, "colour"),
        ({"_network": str}, "replaces the method _network"),
        ({"spatial_ndim_": 0}, "not been fitted on images"),
    ],
)
def test_what_is_not_ours_is_refused(field, tmp_path, attributes, told):
    with pytest.raises(ValueError, match=told):
        load_model(changed(field, tmp_path / "m.skops", **attributes))


def test_a_foreign_estimator_is_refused_before_it_is_made(field, tmp_path, monkeypatch):
    path, made = changed(field, tmp_path / "m", init_=LogisticRegression()), []
    monkeypatch.setattr(LogisticRegression, "__setstate__", lambda *_: made.append(1))
    with pytest.raises(ValueError, match="LogisticRegression"):
        load_model(path)
    assert not made
    skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    assert made


def test_a_folder_cannot_stand_in_for_the_network(field, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = changed(field, tmp_path / "m", features=ImageFeatures(extractor=PretrainedExtractor()))
    assert load_model(path).field.features.extractor.model == DEFAULT_MODEL
    Path(DEFAULT_MODEL).mkdir(parents=True)
    with pytest.raises(ValueError, match="from the folder"):
        load_model(path)


@pytest.mark.parametrize("revision", ["refs/pr/1", "../../elsewhere", 40 * "a"])
def test_another_revision_of_the_network_is_refused(field, tmp_path, revision):
    extractor = PretrainedExtractor()
    extractor._record = {"model": DEFAULT_MODEL, "revision": revision, "fingerprint": ""}
    with pytest.raises(ValueError, match="revision"):
        load_model(changed(field, tmp_path / "m", features=ImageFeatures(extractor=extractor)))


@pytest.mark.parametrize(
    ("features", "change", "told"),
    [
        ("pretrained", {"revision": "refs/pr/1"}, "refs/pr/1"),
        (None, {"model": "someone/else"}, "someone/else"),
    ],
)
def test_the_network_that_a_fit_has_recorded_is_checked(field, tmp_path, features, change, told):
    def saved(**change):
        shown = ((0.5,) * 3,) * 2, (52, 12), (12,), 1.0, (1.0, 1.0), 0, None, None, Affinity()
        network = to_plain(NetworkSettings(DEFAULT_MODEL, DEFAULT_REVISION, "", *shown)) | change
        state = field._state | {"network": network}
        return changed(field, tmp_path / "m", features=features, _state=state)

    assert load_model(saved()).field.features_.extractor.model == DEFAULT_MODEL
    with pytest.raises(ValueError, match=told):
        load_model(saved(**change))


@pytest.mark.parametrize("cache", [str, Path, joblib.Memory])
def test_a_cache_that_the_model_names_is_not_used(field, tmp_path, cache):
    features = ImageFeatures(memory=cache(tmp_path))
    path = changed(field, tmp_path / "m", features=features)
    assert load_model(path).field.features.memory is load_model(path).field.features_.memory is None


def test_a_model_of_objects_is_checked_like_a_field(segmenter, tmp_path):
    path, features = tmp_path / "m", ImageFeatures(extractor=PretrainedExtractor("someone/else"))
    with pytest.raises(ValueError, match="someone/else"):
        load_model(changed(segmenter, path, estimator=DecisionTreeField(features=features)))
    with pytest.raises(ValueError, match="no fitted DecisionTreeField"):
        load_model(changed(segmenter, path, estimator_=IoUDecisionRule()))
    with pytest.raises(ValueError, match="replaces the method predict"):
        load_model(changed(segmenter, path, predict=str))


@pytest.mark.parametrize(
    "thing", [DecisionTreeField(), ObjectSegmenter(), [1, 2], make_pipeline(IoUDecisionRule())]
)
def test_what_cannot_label_images_is_refused(tmp_path, thing):
    skops.io.dump(thing, tmp_path / "m")
    with pytest.raises(ValueError, match="Could not open the model"):
        load_model(tmp_path / "m")


def test_a_damaged_model_is_named(run, model):
    content = model.read_bytes()
    for damaged in (content[:-99], content[:99] + bytes(999) + content[1098:], b""):
        model.write_bytes(damaged)
        done = run("predict model.skops . -o out")
        assert (done.status, "model.skops" in done.err) == (1, True)


def test_a_field_before_a_rule_labels_as_the_pipeline_does(run, field, tmp_path):
    rule = IoUDecisionRule().fit(field.predict_proba([discs()]), [TRUTH])
    skops.io.dump(pipeline := make_pipeline(field, rule), "model.skops")
    write_discs(tmp_path / "in", "a.png")
    assert run("predict model.skops in -o out --probabilities").status == 0
    np.testing.assert_array_equal(read_picture("out/a.tif"), pipeline.predict([discs(1)])[0])


def test_only_a_model_is_replaced_by_a_model(field, model, tmp_path):
    save_model(Model(field), model)
    image = write_discs(tmp_path, "a.png") / "a.png"
    with pytest.raises(ValueError, match="is kept"):
        save_model(Model(field), image)
    np.testing.assert_array_equal(read_picture(image), discs(1))
