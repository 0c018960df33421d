"""Trees whose predictions are averaged."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputree.model.tree import Tree


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The trees, with what it takes to draw their bags again: see `layout.Bags`."""

    trees: tuple[Tree, ...]
    keys: NDArray[np.int64]
    bag_bounds: NDArray[np.int64]

    def compute_feature_importances(self) -> NDArray[np.float64]:
        """The mean of the importances of the trees that gain anything."""
        sums = np.sum([tree.compute_feature_importances() for tree in self.trees], axis=0)
        return sums / (sums.sum() or 1.0)
