"""The cache of an extractor's maps notices an edit."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_dtf import ImageFeatures
from sklearn_dtf._features.digest import digest
from sklearn_dtf._features.image_features import cached_extractor

PREAMBLE = "import functools, threading, types, numpy as np\ncalls = []\n"
# Each defines an f that multiplies by N.
SOURCES = {
    "body": "def f(x): return x * N",
    "lambda": "f = lambda x: x * N",
    "default": "def f(x, n=N): return x * n",
    "constant": "K = N\ndef f(x): return x * K",
    "settings": "K = {'n': np.array(N)}\ndef f(x): return x * K['n']",
    "helper": "def g(x): return x * N\ndef f(x): return np.array([g(row) for row in x])",
    "recursion": "def f(x, top=True): return f(x, False) if top else x * N",
    "closure": "def make(n): return lambda x: x * n\nf = make(N)",
    "partial": "def g(n, x): return x * n * N\nf = functools.partial(g, 1)",
    "partial's argument": "f = functools.partial(np.multiply, N)",
    "decorated": "@np.errstate(all='ignore')\ndef f(x): return x * N",
    "partial with a lock": "f = functools.partial(lambda _, x: x * N, threading.Lock())",
    "object": "class F:\n def __call__(self, x): return x * N\nf = F()",
    "attribute": "class F:\n def __call__(self, x): return x * self.n\nf = F()\nf.n = N",
    "base": "class B:\n n = N\nclass F(B):\n def run(self, x): return x * self.n\nf = F().run",
    "lock": "lock = threading.Lock()\ndef f(x):\n with lock: return x * N",
}
IMAGE = np.ones((2, 2))


def define(source, factor, folder=None):
    """Run the source as from a file in ``folder``, or else as if typed at a prompt."""
    text, namespace, name = PREAMBLE + source.replace("N", str(factor)), {"__name__": "mine"}, "<>"
    if folder is not None:
        name = folder / f"{len(list(folder.iterdir()))}.py"
        name.write_text(text)
    exec(compile(text, str(name), "exec"), namespace)
    return namespace


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_an_edit_is_noticed_and_the_same_code_is_not_run_again(source, tmp_path):
    first, edited, again = (define(source, factor, tmp_path)["f"] for factor in (2, 3, 2))
    for extractor, factor in [(first, 2), (first, 2), (edited, 3), (again, 2)]:
        features = ImageFeatures(extractor=extractor, memory=str(tmp_path))
        assert_array_equal(cached_extractor(features)(IMAGE), factor * IMAGE)
    assert len(list(tmp_path.rglob("output.pkl"))) == 2


def test_an_edit_at_a_prompt_and_two_lambdas_on_a_line_are_told_apart():
    sources = ["f = lambda x: x * N", "f = lambda x: x + N"]
    keys = [digest(define(source, n)["f"]) for source in sources for n in (2, 3, 2)]
    assert len(set(keys)) == 4
    double, triple = (lambda x: 2 * x), (lambda x: 3 * x)
    assert digest(double) != digest(triple)


def test_a_list_that_the_extractor_appends_to_is_no_edit(tmp_path):
    namespace = define("def f(x):\n calls.append(1)\n return x", 0)
    for _ in range(2):
        cached_extractor(ImageFeatures(extractor=namespace["f"], memory=str(tmp_path)))(IMAGE)
    assert namespace["calls"] == [1]


def test_the_digest_is_the_same_in_another_process(monkeypatch):
    code = (
        "from sklearn_dtf._features.digest import digest\nimport numpy as np\nA, B = 1, 2\n"
        "print(digest(lambda x: np.abs(x) * A * B if x in {'a', 'b', 'c', 'd'} else x))"
    )
    digests = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        digests.add(subprocess.check_output([sys.executable, "-c", code]))
    assert len(digests) == 1
