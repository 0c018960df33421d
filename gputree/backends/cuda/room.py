"""The memory that a stand's rounds work in, sized up front from what the card has free."""

import numpy as np

from gputree.backends.cuda.histograms import HistogramPlan
from gputree.backends.cuda.launch import limits
from gputree.backends.cuda.memory import carve, empty, free_bytes
from gputree.backends.protocol import Records
from gputree.kernels.cuda.workspace import (
    CENSUS_WORDS,
    ITEM_WORDS,
    MOST_TEAM_WARPS,
    NARROW_CELLS,
    SEARCH_WARPS,
    SPARE_GROUPS,
    WARP,
    Frontier,
    Search,
)
from gputree.kernels.layout import CHANCE_LEVELS, N_SLOTS, Rule, plane_count

LARGE_ROWS = 512  # past this, a node's rows are shared among blocks
MODEST_ROWS = 512  # up to this, they fit in shared memory
TILE_ROWS = 512  # that a warp takes
MOST_SPARE_BYTES = 1 << 32  # for stored histograms, and for each kind of room to sort in
_PLENTY = 4096  # of nodes: so many fill a card with no sharing


class Room:
    """For up to `n_trees` of `n_rows` each."""

    def __init__(self, rule: Rule, binnings: Records, n_trees: int, n_rows: int) -> None:
        n_entries, n_planes = n_trees * n_rows, plane_count(rule)
        self.spare_bytes = spare = min(free_bytes() // 8, MOST_SPARE_BYTES)
        self.n_warps = MOST_TEAM_WARPS * limits().n_processors  # that search at once
        levels = binnings["n_bins"][binnings["is_categorical"] != 0]
        self.most_levels = int(levels.max(initial=0))
        plan = HistogramPlan(binnings, rule, n_rows)
        self.may_sort = not plan.places_all or not binnings["is_discrete"].all()

        widest = n_trees << min(rule.max_depth - 1, 31)  # nodes that one round searches
        large_rows, affordable = LARGE_ROWS, spare // (8 * plan.slot_cells + 1)
        if 2 * rule.max_features < len(binnings):  # a histogram has every column
            affordable = min(affordable, _PLENTY)
        if widest > affordable:
            large_rows = max(large_rows, n_entries // (affordable + 1))
        n_large = min(n_trees * (n_rows // (large_rows + 1)), widest)
        small_rows, modest_rows = (0, 0) if len(levels) else (WARP, min(MODEST_ROWS, large_rows))
        n_middle = min(n_entries // max(modest_rows + 1, 2), widest)
        self.store = plan.allocate(n_large)
        self.slot_cells = plan.slot_cells

        self.words = empty(N_SLOTS + 1 + CENSUS_WORDS, np.int64)  # read back together
        n_modest, n_small = (min(n_entries // n, widest) if small_rows else 0 for n in (WARP, 2))
        lengths = {"middle": n_middle, "modest": n_modest, "small": n_small}
        self.frontier = Frontier(
            **carve(Frontier, large=n_large, builds=n_large, **lengths),
            census=self.words.part(N_SLOTS + 1, len(self.words)),
            large_rows=large_rows,
            modest_rows=modest_rows,
            small_rows=small_rows,
            tile_rows=TILE_ROWS,
        )

        wide_words = ITEM_WORDS * plan.wide_cells if n_large else 0
        middle_words = 5 * n_planes + (ITEM_WORDS + 2) * (min(large_rows, n_rows) + SPARE_GROUPS)
        n_blocks = min(self.n_warps // SEARCH_WARPS, spare // (8 * SEARCH_WARPS * wide_words + 1))
        self.n_large_warps = SEARCH_WARPS * max(n_blocks, 1)
        self.n_middle_blocks = max(min(self.n_warps, n_middle, spare // (8 * middle_words)), 1)
        n_offers = max(n_large, self.n_large_warps) if n_large else 0
        self.search = Search(
            **carve(
                Search,
                states=n_large,
                planes=n_large * n_planes,
                best=n_large,
                outside=n_large * n_planes * 3,
                requests=n_large * (2 + rule.n_tree_columns),
                offers=n_offers,
                offer_levels=n_offers * NARROW_CELLS if len(levels) else 0,
                tile_counts=n_entries // TILE_ROWS + n_large,
                wide_work=self.n_large_warps * wide_words,
                listed=n_entries if len(levels) else 0,
                middle_work=self.n_middle_blocks * middle_words,
            ),
            wide_cells=plan.wide_cells,
            middle_words=middle_words,
            n_planes=n_planes,
            needs_scatter=self.most_levels > CHANCE_LEVELS and not rule.n_classes,
        )
