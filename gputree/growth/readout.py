"""Cut what a stand has grown into trees."""

from typing import Any

import numpy as np

from gputree.backends.protocol import Grove
from gputree.model.tree import Tree


def cut_trees(grove: Grove, **common: Any) -> list[Tree]:
    """Each tree's arrays are views. `common` gives the other fields of `Tree`."""
    fields, trees = grove.fields, []
    fields["split_saw_missing"] = fields["split_saw_missing"].view(bool)
    firsts = dict.fromkeys(fields, 0)

    def take(name: str, count: int) -> Any:
        firsts[name] += count
        return fields[name][firsts[name] - count : firsts[name]]

    sizes = grove.n_splits.tolist(), grove.n_tallies.tolist()
    for n_splits, n_tallies in zip(*sizes, strict=True):
        own = {name: take(name, n_splits) for name in fields if name.startswith("split_")}
        own["n_children"] = take("n_children", 2 * n_splits + 1)
        for name in "leaf_rows", "tally_counts":
            own[name] = take(name, n_splits + 1)
        for name in "tally_labels", "tally_weights", "tally_means", "tally_variances":
            own[name] = take(name, n_tallies)
        n_listed = (
            np.count_nonzero(np.isnan(own["split_thresholds"])) if len(fields["levels"]) else 0
        )
        own["level_counts"] = take("level_counts", int(n_listed))
        own["levels"] = take("levels", int(own["level_counts"].sum()) if n_listed else 0)
        trees.append(Tree(**own, **common))
    return trees
