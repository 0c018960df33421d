"""Published answers."""

import json

import numpy as np
import pytest

from tests.support import fit_tree, shared_file


def test_entropy_example(backend):
    oracle = json.loads(shared_file("oracles/entropy_midwest.json").read_text())
    counts = [*oracle["counts"]["potato_salad=0"], *oracle["counts"]["potato_salad=1"]]
    X, y = np.repeat([0, 0, 1, 1], counts)[:, None], np.repeat([0, 1, 0, 1], counts)

    tree = fit_tree(X, y, criterion="entropy", backend=backend).tree_

    found = {
        "entropy": tree.impurity[0],
        "left_entropy": tree.impurity[2],
        "gain": tree.split_gains[0],
    }
    assert found == pytest.approx(oracle["exact"], abs=1e-12)


def test_banknote_folds(backend):
    folds = json.loads(shared_file("oracles/banknote_tutorial.json").read_text())["folds"]
    table = np.loadtxt(shared_file("data/data_banknote_authentication.csv"), delimiter=",")
    X, y, scores = table[:, :-1], table[:, -1], []

    for test in folds:
        train = [row for fold in folds if fold is not test for row in fold]
        model = fit_tree(X[train], y[train], max_depth=5, min_samples_split=11, backend=backend)
        scores.append(model.score(X[test], y[test]))

    assert round(100 * np.mean(scores), 1) == 97.4
