"""What `gputree.fit` says of a mistake in its own arguments."""

import pandas as pd
import pytest

import gputree
from tests.support import polars

ROWS = {"x": [1, 2, 3, 4], "late": ["no", "no", "yes", "yes"], "delay": [0.5, 1.5, 20.5, 30.5]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_dept": 2}, r"^model='cart' has no parameter max_dept\. Did you mean max_depth\?$"),
        ({"model": "boosting", "max_iter": 2}, r"max_iter\. Did you mean n_estimators\?$"),
        ({"oob_score": True}, r"oob_score\. It is for model='forest' or model='bagging'\.$"),
        ({"model": "graph", "colour": 1}, r"has no parameter colour\.$"),
    ],
)
def test_an_unknown_parameter_is_named_with_its_cure_before_any_data_is_read(options, message):
    with pytest.raises(TypeError, match=message):
        gputree.fit("absent.csv", "late", **options)


def test_a_parameter_of_the_other_task_names_the_task():
    with pytest.raises(TypeError, match="priors is for task='classification', but this is a regr"):
        gputree.fit(ROWS, "delay", priors="equal")


@pytest.mark.parametrize("model", ["random_forest", ["cart"], None])
def test_an_unknown_model_is_answered_with_the_known(model):
    with pytest.raises(ValueError, match=r"model must be 'cart', 'id3', .* or 'boosting', not"):
        gputree.fit(ROWS, "late", model=model)


@pytest.mark.parametrize("library", [lambda: pd, polars], ids=["pandas", "polars"])
def test_a_target_that_is_also_a_feature_is_refused(library):
    frame = library().DataFrame(ROWS)

    with pytest.raises(ValueError, match="Pass y='late', which leaves that column out"):
        gputree.fit(frame, frame["late"])
    assert gputree.fit(frame, frame["late"], ignore="late").n_features_in_ == 2
    assert gputree.fit(frame, frame["delay"] * 1.5).n_features_in_ == 3  # alike only in name
