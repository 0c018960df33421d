"""Cut what a stand has grown into trees."""

from itertools import pairwise, repeat
from typing import Any

import numpy as np

from gputree.backends.protocol import Grove
from gputree.model.lists import starts_of
from gputree.model.tree import Tree


def cut_trees(grove: Grove, **common: Any) -> list[Tree]:
    """Each tree's arrays are views. `common` gives the other fields of `Tree`."""
    fields: dict[str, Any] = grove.fields
    fields["split_saw_missing"] = fields["split_saw_missing"].view(bool)
    if len(grove.n_splits) == 1:
        return [Tree(**fields, **common)]
    splits, leaves = starts_of(grove.n_splits), starts_of(grove.n_splits + 1)
    thresholds = fields["split_thresholds"][: None if len(fields["level_counts"]) else 0]
    lists = np.flatnonzero(np.isnan(thresholds)).searchsorted(splits)
    starts = {
        "n_children": splits + leaves,
        "leaf_rows": leaves,
        "tally_counts": leaves,
        "level_counts": lists,
        "levels": starts_of(fields["level_counts"])[lists],
        "split": splits,
        "tally": starts_of(grove.n_tallies),
    }
    whole = Tree(**fields, **common)  # which makes the arrays read-only

    def by_tree(name: str) -> Any:
        value = getattr(whole, name)
        if name not in fields or not len(value):
            return repeat(value, len(grove.n_splits))
        own = starts[name if name in starts else name.partition("_")[0]].tolist()
        return [value[start:stop] for start, stop in pairwise(own)]

    return list(map(Tree.of_read_only, zip(*map(by_tree, Tree.__dataclass_fields__), strict=True)))
