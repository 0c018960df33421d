"""Decision trees at histogram speed with exact thresholds, on CPUs and GPUs."""

from gputree.backends.switch import BackendFallbackWarning
from gputree.data.files.options import File, FileWarning
from gputree.estimators.bagging import BaggingClassifier, BaggingRegressor
from gputree.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gputree.estimators.forest import RandomForestClassifier, RandomForestRegressor
from gputree.estimators.front import fit
from gputree.estimators.saving import load
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.model.container import ModelFileError

__version__ = "0.1.0"
__all__ = [
    "BackendFallbackWarning",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "File",
    "FileWarning",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "ModelFileError",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "fit",
    "load",
]
