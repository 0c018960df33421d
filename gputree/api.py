"""The public names, which `gputree` itself has too."""

from gputree.backends.switch import BackendFallbackWarning
from gputree.data.files.options import File, FileWarning
from gputree.estimators.bagging import BaggingClassifier, BaggingRegressor
from gputree.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gputree.estimators.forest import RandomForestClassifier, RandomForestRegressor
from gputree.estimators.front import fit
from gputree.estimators.graph import DecisionGraphClassifier
from gputree.estimators.quinlan import C45Classifier, C50Classifier, ID3Classifier
from gputree.estimators.saving import load
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.model.container import ModelFileError

__all__ = [
    "BackendFallbackWarning",
    "BaggingClassifier",
    "BaggingRegressor",
    "C45Classifier",
    "C50Classifier",
    "DecisionGraphClassifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "File",
    "FileWarning",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "ID3Classifier",
    "ModelFileError",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "fit",
    "load",
]
