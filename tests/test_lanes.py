"""Lanes give a lone number's result, whichever vectors the processor has."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from numba import njit
from numpy.testing import assert_array_equal

from gputree.kernels.cpu import lanes
from gputree.kernels.cpu.lanes import LANES, SHORT_LIMIT, load, store
from gputree.kernels.cpu.machine import count_ones
from gputree.kernels.struct import Float64s, Int64s, Struct


class Trial(Struct):
    words: Int64s
    floats: Float64s
    short_floats: Float64s
    chosen: Int64s
    bits: Int64s
    kept: Int64s


@njit
def try_lanes(trial):
    n_kept = 0
    for i in range(0, len(trial.words), LANES):
        words = load(trial.words, i)
        floats = lanes.to_floats(words)
        store(trial.floats, i, floats)
        store(trial.short_floats, i, lanes.short_to_floats(words & (SHORT_LIMIT - 1)))
        flags = (floats > 3.0) & (words < 2**60) | (words == -1)
        store(trial.chosen, i, lanes.where(flags, words, 7))
        trial.bits[i // LANES] = lanes.flag_bits(flags)
        lanes.store_chosen(trial.kept, n_kept, trial.words, i, lanes.flag_bits(flags))
        n_kept += count_ones(lanes.flag_bits(flags))


def compare_with_numpy():
    rng = np.random.default_rng(0)
    edges = [0, -1, 2**63 - 1, -(2**63), 2**53 + 1, 2**53 + 3, -(2**53) - 1, SHORT_LIMIT - 1]
    drawn = rng.integers(-(2**63), 2**63, 4000) >> rng.integers(0, 64, 4000)
    words = np.concatenate([edges, drawn])
    floats, short_floats = np.empty((2, len(words)))
    trial = Trial(words, floats, short_floats, words * 0, words[::LANES] * 0, words * 0)

    try_lanes(trial)

    flags = (words > 3) & (words < 2**60) | (words == -1)
    assert_array_equal(floats, words.astype(float))
    assert_array_equal(short_floats, (words & (SHORT_LIMIT - 1)).astype(float))
    assert_array_equal(trial.chosen, np.where(flags, words, 7))
    assert_array_equal(trial.bits, np.packbits(flags, bitorder="little"))
    assert_array_equal(trial.kept[: flags.sum()], words[flags])


@pytest.mark.parametrize(
    "features", ["", "+avx,+avx2"][: 1 + get_host_cpu_features().get("avx2", 0)]
)
def test_conversions_and_flags_are_the_same_on_lesser_processors(features):
    script = "from tests.test_lanes import *; compare_with_numpy(); print(lanes._has_avx2_alone())"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}

    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], env=environment, text=True
    )

    assert printed == f"{bool(features)}\n"


def test_conversions_and_flags_are_numpys():
    compare_with_numpy()
