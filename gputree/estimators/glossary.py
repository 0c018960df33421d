"""What each parameter and fitted attribute means, for `help` and for docs/api.md."""

import inspect
import textwrap
from collections.abc import Callable
from functools import cache
from typing import Any

from gputree.estimators.allowed import ALLOWED, choice

type Terms = dict[str, str]

PARAMETERS: dict[str, Terms] = {
    "A tree's size": {
        "max_depth": "The most tests on the way to a leaf.",
        "max_leaf_nodes": "The most leaves. The leaf of greatest gain then splits first.",
        "min_samples_split": "The fewest rows of positive weight that a node needs to split.",
        "min_samples_leaf": "The fewest rows of positive weight in a leaf.",
        "min_weight_fraction_leaf": "The least share of all the weight in a leaf.",
        "min_impurity_decrease": "The least gain of a split, times its node's share of the weight.",
        "min_cases": "The cases that at least two branches of a split must have.",
    },
    "Splits": {
        "criterion": "The impurity that a split lowers. 'log_loss' is 'entropy'. 'gain_ratio' "
        "takes the highest ratio among columns of at least average gain.",
        "max_features": "The columns that each node draws, or in bagging each tree.",
        "missing": "Each split learns a side for missing values, or follows the tests on other "
        "columns that best mimic it.",
        "oblique": "Let sums of a few numeric columns compete with splits on one.",
        "subset": "Let several categories share a branch.",
        "feature_costs": "A column's gain is divided by its cost over the lowest. In a dict, "
        "other columns cost 1.",
        "monotonic_cst": "With 1 the prediction can only rise with a column, with -1 only fall, "
        "and with 0 do either. Of two classes, that is the second's probability.",
    },
    "Pruning and rules": {
        "ccp_alpha": "Prune with this price for each leaf, in impurity. It comes before `cp`.",
        "cp": "Prune with this price for each leaf, as a share of the root's risk. Even 0 merges "
        "sibling leaves that decide alike.",
        "prune": "'cv' picks the `cp` of least cross-validated risk, and '1se' the smallest tree "
        "within a standard error of that. A given `cp` is the lowest tried.",
        "cv": "The folds for `prune`. A number of them is stratified and shuffled, in the same way "
        "each time unless `random_state` is given. A splitter must need no groups.",
        "confidence": "The lower it is, the more is pruned. None is no error-based pruning.",
        "winnow": "First leave out the columns that do not help.",
        "rules": "Make a list of rules from each tree, and predict by those.",
    },
    "Weighing the classes": {
        "class_weight": "A factor for the weight of each class's rows.",
        "priors": "The classes' shares where the model will be used. It excludes `class_weight`.",
        "costs": "`costs[true][predicted]` is what an error costs, and `predict` gives the class "
        "of least expected cost. By label, other errors cost 1. The diagonal is 0, and each class "
        "needs some error that costs more.",
    },
    "Many trees": {
        "n_estimators": "The trees, or in boosting the most rounds. A round has one tree, or one "
        "for each of three or more classes.",
        "estimator": "The tree to bag, with its parameters. None is CART with no limits.",
        "bootstrap": "Whether a tree's bag may hold a row more than once.",
        "max_samples": "A bag's expected size, which is at most the number of rows.",
        "oob_score": "Score each row by the trees that never saw it.",
        "voting": "Average the leaves' class shares, or count one vote for each tree.",
        "warm_start": "Keep the fitted trees and add more. On the same data, that gives the trees "
        "of one fit. The columns, classes, categories, sampling and kind of tree may not change.",
        "trials": "The most rounds of C5.0's own boosting. A bagged tree takes 1.",
    },
    "Boosting": {
        "loss": "What the rounds lower.",
        "quantile": "The one to predict, under `loss='quantile'`.",
        "learning_rate": "The share of each tree's step that is taken.",
        "l2_regularization": "Added to each leaf's sum of hessians.",
        "subsample": "The chance that a tree sees a row.",
        "early_stopping": "'auto' stops early past 10,000 rows, or if `fit` is given `X_val`.",
        "validation_fraction": "The rows held out for early stopping, evenly from each class. "
        "None watches the training loss.",
        "n_iter_no_change": "It stops once so many rounds have not lowered the loss by `tol`.",
        "tol": "The least fall in the loss that counts. For a small target it shrinks to match.",
    },
    "Input and hardware": {
        "categorical_features": "Columns that split into subsets. Text always does, and 'auto' "
        "(or 'from_dtype') adds categoricals of numbers.",
        "max_bins": "The bins of a numeric column, past 10,000 rows. 'auto' is 4,096 for up to 4 "
        "columns, 1,024 for up to 8, and otherwise 256.",
        "backend": "Where to fit. Every backend gives the same model.",
        "n_jobs": "Threads. None and -1 use every core that the process may use, up to "
        "`NUMBA_NUM_THREADS`.",
        "random_state": "The seed. One CART tree needs it only for `max_features` or `prune`, and "
        "Quinlan's models and graphs never do.",
        "verbose": "'auto' shows a bar at a terminal once a fit has taken a second, and True shows "
        "it anywhere. False also hides the notice that kernels are compiling.",
    },
}
_MEANINGS = {name: meaning for terms in PARAMETERS.values() for name, meaning in terms.items()}
_UNLISTED = {  # which are checked where they are used
    "costs": "None, a matrix, or a pandas frame or dicts by label",
    "estimator": "None or any of gputree's single trees",
}

_EVERY = {
    "n_features_in_": "The number of columns.",
    "feature_names_in_": "The columns' names, if all are text.",
    "is_categorical_": "By column: whether it was taken as categories.",
    "n_outputs_": "Always 1.",
    "backend_": "Where it was fitted: 'cpu' or 'cuda'.",
    "n_dropped_rows_": "After `drop_missing_target=True`, the rows that had no target.",
}
_CLASSES = {"classes_": "The labels, in order.", "n_classes_": "The number of classes."}
_DRAWN = {"max_features_": "The number of columns that each node drew."}
TREE = _DRAWN | {
    "tree_": "Read-only arrays by node: `children_left`, `children_right`, `feature`, `threshold`, "
    "`missing_go_to_left`, `value`, `impurity`, `n_node_samples` and `weighted_n_node_samples`. A "
    "split on categories has a NaN threshold. With more than two branches, `children_right` is the "
    "last, and `children` lists them all."
}
CART = TREE | {
    "cv_table_": "After `prune=`, a dict of arrays with a row for each subtree: the lowest `cp` "
    "that selects it, `n_splits`, its training risk `rel_error`, its cross-validated risk "
    "`xerror`, and that figure's standard error `xstd`. Risks are relative to the root's."
}
_SEVERAL = {"ensemble_": "Where there are several trees, its `trees` has the `tree_` of each."}
TRIALS = TREE | _SEVERAL
_BAGS = _SEVERAL | {
    "estimator_": "An unfitted tree with the parameters that the trees have.",
    "oob_score_": "With `oob_score`: the accuracy, R² or given metric of the out-of-bag answers.",
}
_UNSCORED = "A row that every tree saw has NaN, and is not scored."
BAGGED_CLASSES = _BAGS | {"oob_decision_function_": f"Each row's out-of-bag shares. {_UNSCORED}"}
BAGGED_AMOUNTS = _BAGS | {"oob_prediction_": f"Each row's out-of-bag mean. {_UNSCORED}"}
BOOSTED = (_DRAWN | _SEVERAL) | {
    "n_iter_": "The rounds that were run.",
    "n_trees_per_iteration_": "The trees in a round.",
    "do_early_stopping_": "Whether early stopping was on.",
    "train_score_": "The training loss, negated: before the first round, and after each.",
    "validation_score_": "Like `train_score_` for the held-out rows, or empty if there were none.",
}


def allowed_words(kind: Any, name: str) -> str:
    """What a parameter of an estimator may be."""
    if name in ("criterion", "loss"):
        return choice(*kind._criteria)[0]
    return _UNLISTED.get(name) or ALLOWED[name][0]


def documented[Kind: type](own: Terms) -> Callable[[Kind], Kind]:
    """End an estimator's docstring with its parameters and attributes, some of them its `own`."""

    def document(kind: Any) -> Any:
        kind._attributes = _EVERY | (_CLASSES if hasattr(kind, "predict_proba") else {}) | own
        lines = [inspect.cleandoc(kind.__doc__ or ""), "", "Parameters", "----------"]
        for name, given in inspect.signature(kind).parameters.items():
            lines += [f"{name} : {allowed_words(kind, name)}, default={given.default!r}"]
            lines += [_indented(_MEANINGS[name])]
        lines += ["", "Attributes", "----------"]
        lines += [f"{name}\n{_indented(meaning)}" for name, meaning in kind._attributes.items()]
        kind.__doc__ = "\n".join(lines)
        return kind

    return document


@cache
def _indented(meaning: str) -> str:
    return textwrap.indent(textwrap.fill(meaning, 88), "    ")
