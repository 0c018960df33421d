"""Fixtures. "cuda" is the pretend card of `emulation/`, or a real one if GPUTREE_CARD is set."""

import shutil
import signal
import sys
from importlib import import_module

import pytest
from hypothesis import HealthCheck, settings

from gputree.backends import binning
from tests.support import ON_CARD, require

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it


def pytest_collection_modifyitems(items):
    """On a card, run only what uses it. Elsewhere, leave out what needs a real one."""

    def belongs(item):
        if not ON_CARD:
            return not item.get_closest_marker("card")
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        is_cuda = "cupy" in item.fixturenames or backend == "cuda"
        return is_cuda and not item.get_closest_marker("emulated")

    items[:] = filter(belongs, items)


@pytest.fixture
def cupy(monkeypatch):
    """CuPy, or its stand-in."""
    if not ON_CARD:
        require(sys.platform == "linux" and shutil.which("g++"), "emulation needs g++ on Linux")
        monkeypatch.setitem(sys.modules, "cupy", import_module("tests.emulation.stand_in"))
        monkeypatch.setattr("gputree.backends.cuda.histograms.BUILD_THREADS", 64)
        monkeypatch.setattr("gputree.backends.cuda.rounds.WIDE_THREADS", 64)
    return import_module("cupy")


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture
def figures():
    """pyplot, with no window, and with every figure closed afterwards."""
    pyplot = import_module("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


@pytest.fixture
def binning_small_tables(monkeypatch):
    """Treat every table as a large one, whose values share bins."""
    monkeypatch.setattr(binning, "EXHAUSTIVE_ROWS", 0)


@pytest.fixture
def low_tiers(cupy, binning_small_tables, monkeypatch):
    """Lower every size limit, so that a table of a few thousand rows takes every path."""
    for name, value in {
        "cpu.stand.DEALT_ROWS": 300,
        "cpu.stand.PIECE_VALUES": 500,
        "cuda.room.LARGE_ROWS": 200,
        "cuda.room.MODEST_ROWS": 100,
        "cuda.rounds._SHORT_ROWS": (50,),
        "cuda.room.TILE_ROWS": 96,
        "cuda.transfer.PIECE_BYTES": 4000,
        "cuda.sums.RUN_ENTRIES": 200,
        "frontier.STORED_ROWS": 40,
        "frontier.CELLS_PER_VALUE": 100,
        "frontier.PIECE_WORK": 100,
        "threads.WORK_PER_THREAD": 10,
    }.items():
        monkeypatch.setattr(f"gputree.backends.{name}", value)
