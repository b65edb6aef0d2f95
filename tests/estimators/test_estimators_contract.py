"""What every estimator promises on images, where scikit-learn's own checks cannot reach."""

import pickle

import numpy as np
import pytest
from _estimators import (
    ESTIMATORS,
    MODELS,
    X_NEW,
    Y_NEW,
    X,
    Y,
    accuracy,
    classifier,
    field,
    fitted,
    lazy,
    scenes,
    with_rule,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

every_model = pytest.mark.parametrize("make", MODELS)
every_estimator = pytest.mark.parametrize("make", ESTIMATORS)


@every_model
def test_learns_and_keeps_the_form_of_the_batch(make):
    model = fitted(make)
    stacked = model.predict(X_NEW)
    assert (type(stacked), stacked.shape, stacked.dtype) == (np.ndarray, Y_NEW.shape, Y.dtype)
    assert accuracy(stacked, Y_NEW) > 0.9
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.n_features_in_ == 3
    listed = model.predict(list(X_NEW))
    assert isinstance(listed, list)
    assert_array_equal(listed, stacked)
    assert_array_equal(list(model.predict(lazy(X_NEW))), stacked)


@every_model
def test_an_image_is_labelled_alike_in_any_batch(make):
    model = fitted(make)
    assert_array_equal(model.predict([X[0, :9], X_NEW[1]])[1], model.predict(X_NEW)[1])


@every_model
def test_a_clone_fitted_on_a_lazy_sequence_with_threads_is_the_same(make):
    model = clone(make(n_jobs=2))
    assert model.fit(lazy(X), lazy(Y)) is model
    assert_array_equal(model.predict(X_NEW), fitted(make).predict(X_NEW))
    first, other = (m[0] if hasattr(m, "steps") else m for m in (model, fitted(make)))
    assert_array_equal(first.transform(X), other.transform(X))


@every_model
def test_mixed_sizes_void_and_labels_with_gaps(make):
    names = np.array([0, 5, 200], np.uint8)
    images = [X[0], X[1, :15], X[2, :, :17], X[3, :4, :4]]
    labels = [names[Y[0]], names[Y[1, :15]], names[Y[2, :, :17]], np.full((4, 4), 255, np.uint8)]
    labels[0][:3] = 255
    model = make(ignore_label=255).fit(images, labels)
    assert model.classes_.tolist() == [0, 5, 200]
    assert [one.shape for one in model.predict(images)] == [one.shape for one in labels]
    assert accuracy(model.predict(X_NEW), names[Y_NEW]) > 0.85
    assert model.score(images, labels) > 0.8


@every_model
def test_pixels_without_data_are_masked_and_their_values_do_not_matter(make):
    mask = np.zeros(X.shape, bool)
    mask[:, 3:9, 5:12, 1] = True
    one, other = (np.ma.array(np.where(mask, junk, X), mask=mask) for junk in (np.nan, 1e9))
    labels = make().fit(one, Y).predict(one)
    assert_array_equal(labels.mask, mask.any(axis=-1))
    assert (labels == Y).mean() > 0.9
    assert_array_equal(make().fit(other, Y).predict(other).compressed(), labels.compressed())


@pytest.mark.parametrize("make", [field, with_rule(classifier)])
@pytest.mark.parametrize("void", [255, -1])
def test_masked_labels_fill_with_the_ignore_label(make, void):
    images = np.ma.masked_greater(X_NEW, 220)
    labels = make(ignore_label=void).fit(X[:2], Y[:2]).predict(images)
    assert_array_equal(labels.filled() == void, images.mask.any(axis=-1))


@every_model
def test_a_failed_fit_leaves_the_model(make):
    model = pickle.loads(pickle.dumps(fitted(make)))
    bad = X.astype(float)[..., :2]
    bad[3, 0, 0] = np.nan
    with pytest.raises(ValueError, match="image 3 contains NaN"):
        model.fit(bad, Y + 10)
    assert_array_equal(model.predict(X_NEW), fitted(make).predict(X_NEW))


@every_model
def test_not_fitted(make):
    with pytest.raises(NotFittedError):
        make().predict(X)


@every_estimator
def test_marginals(make):
    model = fitted(make)
    marginals = model.predict_proba(X_NEW)
    assert (marginals.shape, marginals.dtype) == ((*Y_NEW.shape, 3), np.float32)
    assert marginals.min() >= 0
    assert_allclose(marginals.sum(axis=-1), 1, atol=1e-5)
    assert_array_equal(model.transform(X_NEW), marginals)
    assert_array_equal(marginals.argmax(axis=-1), model.predict(X_NEW))


@every_estimator
def test_score_is_weighted_pixel_accuracy(make):
    model = fitted(make)
    right = model.predict(X_NEW) == Y_NEW
    assert model.score(X_NEW, Y_NEW) == pytest.approx(right.mean())
    assert model.score(X_NEW, Y_NEW, [0, 2]) == pytest.approx(right[1].mean())
    assert model.score(X_NEW, Y_NEW, right) == 1


@every_estimator
def test_inputs_and_parameters_are_not_modified(make):
    images, labels = X.astype(np.float32), Y.astype(np.int32)
    weights, known = np.ones(Y.shape) + Y, np.ma.masked_equal(labels, 0)
    model = make(classes=[0, 1, 2])
    before = pickle.dumps([images, labels, weights, known, model.get_params()])
    model.fit_transform(images, labels, sample_weight=weights, known=known)
    model.predict(images, known=known)
    assert pickle.dumps([images, labels, weights, known, model.get_params()]) == before


@every_estimator
@pytest.mark.parametrize("stride", [1, 3])
def test_known_pixels_come_back_exactly(make, stride):
    known = np.ma.array((Y + 1) % 3, mask=np.random.default_rng(0).random(Y.shape) < 0.9)
    certain, given = np.eye(3)[known.compressed()], ~known.mask
    model = make(stride=stride)
    assert_array_equal(model.fit_transform(X, Y, known=known)[given], certain)
    assert_array_equal(model.predict_proba(X, known=known)[given], certain)
    assert_array_equal(model.predict(X, known=known)[given], known.compressed())
    some = model.predict(X[:2], known=[None, known[1]])
    assert_array_equal(some, [model.predict(X[:1])[0], model.predict(X, known=known)[1]])


@every_estimator
@pytest.mark.parametrize("n_images", [1, 4])
def test_fit_transform_is_held_out(make, n_images):
    """Labels that are noise can be memorised, but not predicted."""
    images, _ = scenes(n_images, (48 // n_images, 24), noise=60)
    noise = np.random.default_rng(0).integers(2, size=images.shape[:3])
    model = make()
    if hasattr(model, "estimator"):
        model.set_params(estimator__max_depth=None)
    else:
        model.set_params(max_depth=10, offsets=[])
    held_out = model.fit_transform(images, noise)
    assert held_out.shape == (*noise.shape, 2)
    assert abs(accuracy(held_out.argmax(axis=-1), noise) - 0.5) < 0.05
    # Boosting sees that nothing is gained and keeps no tree; the others do memorise.
    if make.__name__ != "field":
        assert model.score(images, noise) > 0.65


@every_estimator
def test_classes_fix_the_columns(make):
    model = make(classes=[2, 7, 1, 0]).fit(X, Y)
    marginals = model.predict_proba(X_NEW)
    assert model.classes_.tolist() == [2, 7, 1, 0]
    assert marginals[..., 1].mean() < 0.02
    assert accuracy(model.classes_[marginals.argmax(axis=-1)], Y_NEW) > 0.9
    with pytest.raises(ValueError, match=r"label map 0 of y has the labels \[2\].*ignore_label"):
        make(classes=[0, 1]).fit(X, Y)


@every_estimator
def test_zero_weight_hides_labels(make):
    wrong = np.concatenate([Y[:1], (Y[1:] + 1) % 3])
    assert make().fit(X, wrong, sample_weight=[1e-60, 0, 0, 0]).score(X_NEW, Y_NEW) > 0.85
    right = np.broadcast_to(np.arange(20)[:, None] % 8 < 3, Y.shape)
    wrong = np.where(right, Y, (Y + 1) % 3)
    assert make().fit(X, wrong, sample_weight=right[..., None] * 1e60).score(X_NEW, Y_NEW) > 0.85


@every_estimator
def test_verbose_tells_the_time_left_and_silence_is_the_default(make, capsys):
    make().fit(X, Y).predict(X)
    assert capsys.readouterr().out == ""
    model = make(verbose=1).fit(X, Y)
    assert "s left" in capsys.readouterr().out
    model.predict(X)
    assert "4/4" in capsys.readouterr().out


@every_estimator
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupted_fit_leaves_the_model(make, n_jobs):
    class Interrupting(list):
        n_reads = 0

        def __getitem__(self, index):
            self.n_reads += 1
            if self.n_reads > 8:
                raise KeyboardInterrupt
            return super().__getitem__(index)

    model = pickle.loads(pickle.dumps(fitted(make))).set_params(n_jobs=n_jobs)
    with pytest.raises(KeyboardInterrupt):
        model.fit_transform(Interrupting(X[..., 0]), Y > 0)
    assert_array_equal(model.predict(X_NEW), fitted(make).predict(X_NEW))
