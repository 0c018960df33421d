"""A fit's manners: what it prints, how it is interrupted, and what it caches."""

import io
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gputree
from gputree.backends.cpu import stand
from tests.support import assert_same_bits, fit_tree, messy_table


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "verbose", "is_long", "has_bar"),
    [
        (Terminal, "auto", True, True),
        (Terminal, "auto", False, False),
        (Terminal, False, True, False),
        (io.StringIO, "auto", True, False),
        (io.StringIO, True, True, True),
    ],
)
def test_a_bar_shows_on_long_fits_at_a_terminal(monkeypatch, stream, verbose, is_long, has_bar):
    X, y, _ = messy_table(0, 1000, 2)
    fit_tree(X, y)  # compiles
    monkeypatch.setattr("gputree.growth.progress.QUIET_SECONDS", 0 if is_long else np.inf)
    monkeypatch.setattr(sys, "stderr", stream())

    fit_tree(X, y, verbose=verbose)

    assert ("%|" in sys.stderr.getvalue()) == bool(sys.stderr.getvalue()) == has_bar


def test_ctrl_c_stops_the_kernels_and_leaves_no_model(monkeypatch):
    X, y = np.arange(100_000.0)[:, None], np.arange(100_000) % 2  # a chain that takes minutes
    fit_tree(X[:9], y[:9])
    grow, n_nodes = stand.grow_subtree, []

    def interrupt_and_grow(*arguments):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        grow(*arguments)
        n_nodes.append(arguments[1].counts[0])

    monkeypatch.setattr(stand, "grow_subtree", interrupt_and_grow)
    model = gputree.DecisionTreeClassifier(n_jobs=1)

    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)

    for thread in threading.enumerate():
        if thread.name == "gputree":
            thread.join()
    assert n_nodes[0] < len(X)
    assert not hasattr(model, "tree_")


def test_fits_on_several_threads_at_once_agree():
    X, y, _ = messy_table(0, 20_000, 3)

    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda _: fit_tree(X, y), range(3)))

    for model in models:
        assert_same_bits(model, fit_tree(X, y))


@pytest.fixture
def run_small_kernel(tmp_path):
    """Runs one kernel in a new process, on a copy of the package, and returns standard error."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gputree.__file__).parent, tmp_path / "gputree", ignore=ignored)
    script = """
import numpy as np
from gputree.growth.progress import reporting
from gputree.growth.monotone import ordered_leaves
with reporting("auto", 1):
    ordered_leaves(np.zeros(1), [], 1, 0)
"""

    def run(**environment):
        environment = os.environ | {"NUMBA_CACHE_DIR": ""} | environment
        command = [sys.executable, "-c", script]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
        ).stderr

    return run


NOTICE = "gputree: compiling kernels, once; later runs reuse them.\n"


def test_kernels_compile_once_and_again_when_any_of_their_files_changes(run_small_kernel, tmp_path):
    assert [run_small_kernel(), run_small_kernel()] == [NOTICE, ""]

    with (tmp_path / "gputree/kernels/cpu/draws.py").open("a") as file:
        file.write("# changed\n")

    assert run_small_kernel() == NOTICE


def test_kernels_run_where_no_folder_is_writable(run_small_kernel, tmp_path):
    blocked = tmp_path / "gputree/kernels/cpu/__pycache__"
    blocked.touch()  # a file in the way stops root too
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))

    assert [run_small_kernel(**nowhere), run_small_kernel(**nowhere)] == [NOTICE, NOTICE]
