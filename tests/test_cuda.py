"""The backend switch, GPU arrays, and a card's limited memory."""

import gc
import re
import sys
from contextlib import nullcontext
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gputree
from gputree.backends.switch import cuda_report
from gputree.kernels.cuda.source import cuda_source
from tests.emulation import kernels, memory
from tests.support import assert_same_bits, assert_same_trees, fit_tree, messy_table


@pytest.fixture
def watched(cupy, monkeypatch):
    """Kernels are built with `emulation/races.h`, which makes them far slower."""
    launch = import_module("gputree.backends.cuda.launch")
    monkeypatch.setattr(launch, "_kernel", cache(launch._kernel.__wrapped__))
    monkeypatch.setattr(kernels, "is_watched", True)


def assert_falls_back(cause, backend="cuda", n_rows=200):
    X, y, _ = messy_table(0, n_rows, 2)

    with pytest.warns(gputree.BackendFallbackWarning, match=cause) as caught:
        model = gputree.fit(X, y, backend=backend, max_depth=4)

    assert (len(caught), caught[0].filename, model.backend_) == (1, __file__, "cpu")
    assert_same_bits(model, fit_tree(X, y, backend="cpu", max_depth=4))


def test_no_cupy_warns_once_and_gives_the_same_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)

    assert_falls_back("CuPy cannot be imported.*extra 'cuda13'")


@pytest.mark.parametrize("status", ["cudaErrorInsufficientDriver", "cudaErrorNoDevice"])
def test_no_driver_or_no_card_warns_once_and_gives_the_same_model(cupy, monkeypatch, status):
    def fail():
        raise memory.CUDARuntimeError(status)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", fail)

    assert_falls_back(f"{status}.*nvidia-smi")


def test_a_card_that_is_not_there_warns(cupy):
    assert_falls_back("There is no card 99", "cuda:99")


def test_auto_takes_the_card_for_large_jobs_alone_and_never_warns(cupy, monkeypatch):
    monkeypatch.setattr("gputree.backends.switch.AUTO_CUDA_VALUES", 9)

    assert gputree.fit(np.eye(2), [0, 1]).backend_ == "cpu"
    assert gputree.fit(np.eye(3), [0, 1, 1]).backend_ == "cuda"
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert gputree.fit(np.eye(3), [0, 1, 1]).backend_ == "cpu"


@pytest.mark.parametrize(("n_classes", "class_weight"), [(0, None), (2, None), (5, "balanced")])
@pytest.mark.parametrize("backend", ["auto", "cuda:0", "cpu"])
def test_gpu_arrays_fit_alike_and_their_predictions_stay_there(
    low_tiers, cupy, backend, n_classes, class_weight
):
    X, y, categorical = messy_table(0, 700, n_classes)
    y, weights = y * 3 - 4, np.arange(700) % 3
    kind = gputree.DecisionTreeClassifier if n_classes else gputree.DecisionTreeRegressor
    options = {"max_depth": 5, "max_bins": 16, "categorical_features": categorical}
    options |= {"class_weight": class_weight} if n_classes else {}
    there = cupy.asarray(np.repeat(X, 2, axis=1))[:, ::2]

    model = kind(backend=backend, **options).fit(there, cupy.asarray(y), cupy.asarray(weights))

    assert model.backend_ == ("cpu" if backend == "cpu" else "cuda")
    assert_same_bits(model, kind(backend="cpu", **options).fit(X, y, weights))
    for method in ["predict", "apply"] + ["predict_proba"] * bool(n_classes):
        assert_array_equal(
            getattr(model, method)(there).get(), getattr(model, method)(X), strict=True
        )
    assert (model.decision_path(there) != model.decision_path(X)).nnz == 0
    assert model.score(there, cupy.asarray(y)) == model.score(X, y)


def test_any_librarys_gpu_array_is_taken_and_checked(cupy):
    X, y = cupy.asarray(np.eye(4, dtype=np.int64)), cupy.asarray(np.array([0.0, 1, 1, np.nan]))
    foreign = SimpleNamespace(__cuda_array_interface__=X.__cuda_array_interface__, size=print)

    assert gputree.fit(foreign, ["a", "b", "b", "a"]).predict(foreign).tolist() == list("abba")
    assert gputree.fit(foreign, [0, 1, 1, 0]).predict(foreign).get().tolist() == [0, 1, 1, 0]
    assert gputree.fit(X[:3], y[:3]).predict(X[:3]).get().tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match=r"y is missing .* in row 3"):
        gputree.fit(X, y)
    with pytest.raises(ValueError, match=r"Column 0 holds \d+ in row 0"):
        gputree.fit(X * (2**53 + 1), [0, 1, 0, 1])


def test_subnormal_targets_and_weights_survive_on_the_card(cupy):
    y = np.array([-1e-40, 3e-45, 2e-39, 1], np.float32)

    model = gputree.fit(np.eye(4), cupy.asarray(y), sample_weight=cupy.asarray(abs(y)))

    assert model.predict(np.eye(4)).tolist() == y.tolist()


def test_a_sample_that_is_read_in_pieces_gives_the_same_bins(low_tiers, cupy, monkeypatch):
    monkeypatch.setattr("gputree.backends.cuda.backend.MOST_SAMPLED_VALUES", 100)
    X, y, _ = messy_table(0, 2000, 2)
    options = {"max_bins": 16, "max_depth": 4}

    assert_same_bits(fit_tree(cupy.asarray(X), y, **options), fit_tree(X, y, **options))


def test_a_small_workspace_makes_batches_but_the_same_model(low_tiers, monkeypatch):
    monkeypatch.setattr("gputree.backends.cuda.room.MOST_SPARE_BYTES", 200_000)
    X, y, categorical = messy_table(0, 4000, 5)
    options = {"categorical_features": categorical, "max_bins": 64, "max_depth": 9}

    assert_same_bits(fit_tree(X, y, backend="cuda", **options), fit_tree(X, y, **options))


@pytest.mark.emulated
@pytest.mark.parametrize(("n_processors", "shared_kb"), [(132, 227), (84, 99), (40, 64)])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_real_cards_shapes_give_the_same_model(
    cupy, monkeypatch, n_processors, shared_kb, n_classes
):
    launch = import_module("gputree.backends.cuda.launch")
    monkeypatch.setattr(
        launch, "_limits", lambda _: launch.Limits(n_processors, (shared_kb - 5) << 10)
    )
    monkeypatch.setattr(launch, "_kernel", launch._kernel.__wrapped__)
    monkeypatch.setattr("gputree.backends.cuda.histograms.BUILD_THREADS", 1024)
    monkeypatch.setattr("gputree.backends.cuda.rounds.WIDE_THREADS", 512)
    X, y, _ = messy_table(0, 11_000, n_classes)
    X = np.hstack([X, np.sin(X[:, 1:2] * np.arange(10))])

    for kind in (
        {"max_depth": 5},
        {"model": "boosting", "max_leaf_nodes": 6, "random_state": 0, "n_estimators": 1},
    ):
        ours, theirs = (
            gputree.fit(
                X, y, task="classification" if n_classes else "regression", backend=backend, **kind
            )
            for backend in ("cuda", "cpu")
        )
        (assert_same_trees if "model" in kind else assert_same_bits)(ours, theirs)


@pytest.mark.emulated
def test_raw_values_stay_on_the_host_where_only_the_bins_fit(cupy, monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 100))
    gc.collect()
    monkeypatch.setattr(memory, "capacity", memory.used() + X.nbytes // 2)

    model = fit_tree(X, X[:, 7] * X[:, 8] > 0.5, backend="cuda", max_depth=3)

    assert_same_bits(model, fit_tree(X, X[:, 7] * X[:, 8] > 0.5, max_depth=3))
    assert not memory.pinned


def test_columns_that_share_memory_or_have_none_can_stay_on_the_host(cupy, monkeypatch):
    monkeypatch.setattr("gputree.backends.cuda.backend.ROW_BYTES", 1 << 40)
    X, y, _ = messy_table(0, 500, 2)
    views = {"a": X[:, 0], "b": X[:, 2], "again": X[:, 2], "apart": X[:, 1].copy()}

    for given in views, sparse.csc_array(X.shape):
        ours, theirs = (fit_tree(given, y, backend=own, max_depth=3) for own in ("cuda", "cpu"))
        assert_same_bits(ours, theirs)


def test_a_fit_keeps_within_the_limit_of_cupys_pool(cupy, request):
    X = np.random.default_rng(0).normal(size=(20_000, 100))
    y, pool = X[:, 7] * X[:, 8] > 0.5, cupy.get_default_memory_pool()
    request.addfinalizer(partial(pool.set_limit, size=pool.get_limit()))
    gc.collect()

    pool.set_limit(size=pool.used_bytes() + X.nbytes * 3 // 4)
    assert_same_bits(fit_tree(X, y, backend="cuda", max_depth=2), fit_tree(X, y, max_depth=2))

    pool.set_limit(size=pool.used_bytes() + 100_000)
    assert_falls_back("does not fit in GPU memory", n_rows=9000)


@pytest.mark.emulated
def test_a_driver_with_no_room_to_load_the_kernels_falls_back(cupy, monkeypatch):
    def fail(*_):
        error = RuntimeError("CUDA_ERROR_OUT_OF_MEMORY")
        error.status = 2
        raise error

    monkeypatch.setattr("gputree.backends.cuda.launch._kernel", fail)

    assert_falls_back("does not fit in GPU memory .CUDA_ERROR_OUT_OF_MEMORY")


@pytest.mark.emulated
def test_free_memory_is_known_under_an_allocator_with_no_pool(cupy):
    from gputree.backends.cuda.memory import free_bytes

    with cupy.cuda.using_allocator(abs):  # as for CuPy's `malloc_managed`, `__self__` is a module
        assert free_bytes() == cupy.cuda.runtime.memGetInfo()[0]


@pytest.mark.emulated
@pytest.mark.parametrize("capacity", [100_000, 1_500_000])  # short of the bins; of the workspace
def test_a_job_that_outgrows_the_card_falls_back(cupy, monkeypatch, capacity):
    gc.collect()
    monkeypatch.setattr(memory, "capacity", memory.used() + capacity)

    assert_falls_back("does not fit in GPU memory", n_rows=9000)


@pytest.mark.emulated
def test_a_fit_gives_its_memory_back_without_the_collector(cupy):
    gc.collect()
    gc.disable()
    try:
        before = memory.used()
        fit_tree(*messy_table(0, 300, 2)[:2], backend="cuda", max_depth=3)
        assert memory.used() == before
    finally:
        gc.enable()


@pytest.mark.emulated
def test_a_fault_in_a_kernel_is_raised_not_hidden(cupy, monkeypatch):
    monkeypatch.setattr("gputree.backends.cuda.room.WARP", 64)  # overruns shared memory

    with pytest.raises(RuntimeError, match="grow_small: "):
        gputree.fit(np.arange(60)[:, None], np.arange(60) % 2, backend="cuda")


@pytest.mark.emulated
def test_every_kernel_runs_and_none_has_a_race(low_tiers, cupy, watched):
    X, y, categorical = messy_table(0, 1500)
    kernels.launches.clear()

    gputree.fit(
        cupy.asarray(X), y, categorical_features=categorical, max_depth=8, max_bins=32
    ).apply(cupy.asarray(X))

    gputree.fit(X[:20], y[:20], model="forest", n_estimators=2, backend="cuda").predict(
        cupy.asarray(X[:20])
    )

    options = {"loss": "absolute_error", "max_leaf_nodes": 9, "min_samples_leaf": 1}
    gputree.fit(X, y, model="boosting", n_estimators=2, backend="cuda", **options)

    model = gputree.fit(X, y > 2, model="c45", backend="cuda", max_depth=2, max_bins=8)
    model.predict(cupy.asarray(X))

    assert {*kernels.launches} - {"probe"} == set(dict(kernels.SIGNATURE.findall(cuda_source())))


@pytest.mark.emulated
def test_a_round_reads_back_at_most_twice(low_tiers, cupy, monkeypatch):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    kind, reads = type(cupy.empty(1, int)), []
    monkeypatch.setattr(kind, "get", lambda array, get=kind.get: reads.append(1) or get(array))

    def count_reads(depth):
        reads.clear()
        fit_tree(X, X.prod(axis=1) > 0, backend="cuda", max_bins=32, max_depth=depth)
        return len(reads)

    assert count_reads(7) - count_reads(2) <= 2 * 5


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"__syncthreads\(\);", "", None),
        (r"cells\[i\] = 0;", "", None),
        (r"out\[i\]", "out[i + 1]", "index out of bounds"),
        (r"__syncthreads\(\);", "if (i) __syncthreads();", "parted ways"),
        (r"__syncthreads\(\);", "if (i < 32) __syncthreads();", "left while others waited"),
    ],
)
def test_the_emulation_catches_planted_faults(cupy, pattern, replacement, message):
    sound = (
        cuda_source().partition("struct Column")[0]
        + """
        extern "C" __global__ void mirror(int* data) {
            __shared__ int cells[64];
            const Span<int> out = {data, 64};
            const int i = threadIdx.x;
            cells[i] = 0;
            cells[i] += i;
            __syncthreads();
            out[i] = cells[63 - i];
        }"""
    )

    def is_right(source):
        data = cupy.empty(64, np.int32)
        cupy.RawKernel(source, "mirror")((1,), (64,), (data,))
        return data.get().tolist() == list(range(63, -1, -1))

    assert is_right(sound)
    if message:
        with pytest.raises(RuntimeError, match=message):
            is_right(re.sub(pattern, replacement, sound))
    else:
        assert not is_right(re.sub(pattern, replacement, sound))


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("atomicAdd(data, 1);", None),
        ("*data += 1;", "a race at plant.cu:1 plant.cu:1"),
        ("if (i == 0) *data = 1;", "a race"),  # between blocks
        ("cells[i] = i; __syncwarp(); own = cells[i ^ 1];", None),
        ("cells[i] = i; __syncwarp(); own = cells[i ^ 32];", "a race"),
        ("cells[i] = i; __shfl_sync(~0u, i, 0); own = cells[i ^ 1];", "a race"),
        ("own = *(long long*)(data + 1);", "a misaligned access"),
        ("own = 1u << i;", "too long a shift"),
        ("own = (int)(1e9 * i);", "a float beyond its integer"),
    ],
)
def test_the_watch_catches_planted_races(cupy, watched, body, message):
    source = f"""extern "C" __global__ void plant(int* data) {{
        __shared__ int cells[64];
        const int i = threadIdx.x;
        int& own = data[4 + 64 * blockIdx.x + i];
        #line 1 "plant.cu"
        {body}
    }}"""
    data = cupy.zeros(132, np.int32)

    with pytest.raises(RuntimeError, match=message) if message else nullcontext():
        cupy.RawKernel(source, "plant")((2,), (64,), (data,))

    assert message or data.get().any()


@pytest.mark.card
def test_more_than_2_to_the_31_cells(cupy):
    X = cupy.random.default_rng(0).integers(0, 200, (1 << 16, 64), dtype=np.uint8)
    X = cupy.tile(X, (520, 1))
    X[-1000:, 63] = 255  # only rows past 2**31 cells hold the rare class
    y = (X[:, 63] == 255) + 2 * (X[:, 5] > 99).astype(np.int32)

    model = fit_tree(X, y, backend="cuda")

    assert X.size > 2**31
    assert bool((model.predict(X) == y).all())
    assert_same_bits(model, fit_tree(X.get(), y.get(), backend="cpu"))


@pytest.mark.card
def test_input_that_another_stream_is_still_filling(cupy):
    X, y, _ = messy_table(0, 50_000, 2)
    source, there = cupy.asarray(X), cupy.zeros(X.shape)
    fit_tree(source, y, backend="cuda", max_depth=2)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        ballast = cupy.ones(1 << 27)
        for _ in range(300):
            ballast += 1
        there[...] = source

    assert not stream.done
    assert_same_bits(fit_tree(there, y, backend="cuda"), fit_tree(X, y, backend="cpu"))


@pytest.mark.card
@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("entropy", 7), ("squared_error", 0)]
)
def test_a_million_rows_give_the_same_bits_and_their_memory_back(cupy, criterion, n_classes):
    X, y, categorical = messy_table(0, 1_000_000, n_classes)
    options = {"criterion": criterion, "categorical_features": categorical, "max_depth": 20}
    fit_tree(X, y, backend="cuda", **options)  # loads every module
    free = cupy.cuda.runtime.memGetInfo()[0]

    model = fit_tree(X, y, backend="cuda", **options)

    assert cupy.cuda.runtime.memGetInfo()[0] >= free
    assert_same_bits(model, fit_tree(X, y, backend="cpu", **options))


@pytest.mark.card
def test_raw_values_can_be_read_from_the_host(cupy, monkeypatch):
    monkeypatch.setattr("gputree.backends.cuda.backend.ROW_BYTES", 1 << 40)
    X, y, _ = messy_table(0, 50_000, 2)

    assert_same_bits(fit_tree(X, y, backend="cuda"), fit_tree(X, y, backend="cpu"))


def test_a_working_card_is_reported_as_usable(cupy):
    first = cuda_report()[0]

    assert (first.backend, first.is_usable) == ("cuda:0", True)
