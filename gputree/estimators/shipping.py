"""What lets another program run any fitted model."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gputree.estimators.parameters import check_parameter
from gputree.estimators.reading import Names
from gputree.export.common import plain_names
from gputree.export.sql.expression import model_sql
from gputree.model.container import FilePath, replacing


class Shippable(BaseEstimator):
    """A part of `Model`. What a target cannot express raises a `ValueError` that names it."""

    def save(self, path: FilePath) -> None:
        """Write the model to one file, for `gputree.load`. If that fails, the path is unchanged."""
        from gputree.estimators.saving import save  # which must know every subclass

        check_is_fitted(self)
        save(self, path)

    def to_sql(
        self, dialect: str = "sqlite", *, probability_of: Any = None, feature_names: Names = None
    ) -> str:
        """One expression for the prediction, or for the probability of one class.

        `dialect` is "sqlite", "duckdb" or "postgresql". Columns with no names are x0, x1 and so on.
        In PostgreSQL, `SET jit = off` first: it would compile a large expression for minutes.
        """
        fitted = self._fitted(feature_names)
        return model_sql(fitted, plain_names(fitted, feature_names), dialect, probability_of)

    def to_onnx(
        self, path: FilePath | None = None, *, missing_text: str = "", feature_names: Names = None
    ) -> Any:
        """An `onnx.ModelProto`, which is also written to any `path`.

        Its input is a float64 matrix "X" or, if any column holds text or times, a vector for each
        column: float64, text, or int64 microseconds. ONNX has no missing text, so `missing_text`
        stands for it. Its outputs are "label" and "probabilities", or "prediction".
        """
        from gputree.export.onnx.model import model_onnx

        fitted = self._fitted(feature_names)
        check_parameter("missing_text", missing_text)
        model = model_onnx(fitted, plain_names(fitted, feature_names), missing_text)
        if path is not None:
            with replacing(path) as file:
                file.write(model.SerializeToString())
        return model

    def to_sklearn(self) -> Any:
        """A numeric CART tree, forest or bagging as a fitted scikit-learn tree or forest."""
        from gputree.export.scikit import as_scikit_learn

        template: Any = getattr(self, "estimator_", self)
        return as_scikit_learn(self._fitted(), template.get_params())
