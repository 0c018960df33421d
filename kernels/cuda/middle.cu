// Search and split a node of middling size in one block, with no stored histogram.

// What the warps of a block share. Whatever lies here needs no registers during the search.
struct Board {
    Node node;
    Items items;
    double scatter;
    Span<i64> outside, spare;  // the block's own, in global memory
    int columns[WARP];         // by turn
    i64 slots[MOST_TEAM_WARPS];
    Offer offers[MOST_TEAM_WARPS], best;
    unsigned char level_marks[MOST_TEAM_WARPS][NARROW_CELLS];
    bool needs_sorting[WARP];
    int ticket, n_planes, n_inside, n_filled;
};

// Whether all of a node's entries lie in one bin that holds one value.
__device__ bool is_constant(const Fit& fit, const Node& node, const Codes& codes, int column) {
    constexpr int BATCH = 8;  // loads in flight, once the first entries agree
    const auto code_at = [&](int i) {
        return codes(row_of(fit.entries, node, least(i + Warp().rank(), node.n_rows - 1)));
    };
    const int own = code_at(0), code = __shfl_sync(ALL_LANES, own, 0);
    if (__ballot_sync(ALL_LANES, own != code)) return false;
    for (int first = WARP; first < node.n_rows; first += BATCH * WARP) {
        int differences = 0;
#pragma unroll
        for (int k = 0; k < BATCH; ++k) differences |= code_at(first + k * WARP) ^ code;
        if (__ballot_sync(ALL_LANES, differences != 0)) return false;
    }
    return !is_range(fit.bins, fit.bins.binnings[column], code);
}

// Each warp takes its share of the turns from `first` to `last`, at most 32, and searches their
// bins in shared memory. The board's best offer follows; its `source` is the warp, or -1.
__device__ void search_turns(const Visit& visit, int first, int last, Board& board) {
    const Warp warp;
    const Fit& fit = visit.fit;
    const int own = threadIdx.x / WARP, n_warps = blockDim.x / WARP;
    const Work work({dynamic_shared + own * NARROW_WORDS, NARROW_WORDS}, NARROW_CELLS);
    if ((int)threadIdx.x < last - first)
        board.columns[threadIdx.x] = draw_column(fit, visit.node, first + threadIdx.x);
    __syncthreads();
    Offer& best = board.offers[own];
    set_best(warp, best, board.best);
    for (int turn = first + own; turn < last; turn += n_warps) {
        Offer offer = offer_of(fit.rule, turn, board.columns[turn - first]);
        offer.source = own;
        const Binning& binning = fit.bins.binnings[offer.column];
        const BinSource source = {binning.n_bins, Codes(fit.bins, offer.column)};
        const Scanner<Warp, BinSource> scanner = {visit, warp, work, source};
        bool is_done = is_constant(fit, visit.node, source.codes, offer.column);
        if (!is_done && source.count <= NARROW_BINS) {
            is_done = binning.is_categorical || search_bins(scanner, offer, best);
            if (binning.is_categorical)
                search_categories(scanner, offer, best, {board.level_marks[own], NARROW_CELLS});
        }
        if (warp.rank() == 0) board.needs_sorting[turn - first] = !is_done;
    }
    __syncthreads();
    for (int i = 0; i < n_warps && threadIdx.x == 0; ++i)
        if (is_better(board.offers[i], board.best)) board.best = board.offers[i];
    __syncthreads();
}

__device__ Tile warp_share(const Node& node) {
    return {threadIdx.x / WARP, (node.n_rows + blockDim.x - 1) / blockDim.x * WARP, node.n_rows};
}

// Sort the node's entries by the offer's column or, if `is_window`, those in its window, and
// search them. The items lie in shared memory if they fit, and otherwise in the spare room.
__device__ void sort_and_search(const Visit& visit, const Search& search, const Offer& offer,
                                bool is_window, Board& board) {
    const Block block = {board.slots};
    const Span<i64> outside = is_window ? board.outside : Span<i64>{};
    const i64 count = outside.size ? board.n_inside : visit.node.n_rows;
    const i64 n_words = ITEM_WORDS * (count + SPARE_GROUPS),
              n_shared = blockDim.x / WARP * NARROW_WORDS;
    const Span<i64> words =
        2 * count + n_words <= n_shared ? Span<i64>{dynamic_shared, n_shared} : board.spare;
    const Items& items = board.items;
    if (threadIdx.x == 0)
        board.items = {words.part(0, count), words.as<int>().part(2 * count, count),
                       words.part(2 * count, n_words)};
    block.sync();
    gather_items(visit.fit, visit.node, offer.column, warp_share(visit.node),
                 outside.size ? &board.n_filled : nullptr, items.keys, items.places);
    sort_pairs(block, items.keys, items.places, count);
    if (search_items(block, visit, items, outside, offer, board.best)) {
        const int count = commit_items(block, visit.fit, search, visit.node, items, board.best);
        if (threadIdx.x == 0) board.best.n_levels = count, board.best.source = -1;
    }
    block.sync();
}

// Leave the best offer on the board, and its marks on the entries.
__device__ void search_node(const Visit& visit, const Search& search, Board& board) {
    const Fit& fit = visit.fit;
    const int n_drawn = fit.rule.max_features;
    // One loop, so that `sort_and_search` is inlined once. It ends with the best cut's window.
    for (int first = 0, turn = 0, last = 0; true;) {
        const bool is_over = turn == last && (last == fit.rule.n_tree_columns ||
                                              (last >= n_drawn && board.best.merit >= 0));
        if (turn == last && !is_over) {
            first = last;
            last =
                least<int>(last < n_drawn ? least(last + WARP, n_drawn) : last + blockDim.x / WARP,
                           fit.rule.n_tree_columns);
            __syncthreads();
            search_turns(visit, first, last, board);
        }
        if (!is_over && !board.needs_sorting[turn++ - first]) continue;
        Offer offer =
            is_over ? board.best : offer_of(fit.rule, turn - 1, board.columns[turn - 1 - first]);
        if (is_over) {
            if (offer.merit < 0 || offer.source < 0) return;
            const Span<unsigned char> levels = {board.level_marks[offer.source], NARROW_CELLS};
            const Tile share = warp_share(visit.node);
            if (share.start < share.stop)
                mark_entries(fit, visit.node, offer, share, levels, &board.n_inside, board.outside);
            __syncthreads();
            if (threadIdx.x < WARP) {
                const int n_levels = list_bins_against(fit, search, visit.node, offer, levels);
                if (threadIdx.x == 0) board.best.n_levels = n_levels;
            }
            __syncthreads();
            if (board.n_inside == 0) return;
        }
        sort_and_search(visit, search, offer, is_over, board);
        if (is_over) return;
    }
}

// Each block takes the next node until none is left. It has `NARROW_WORDS` of dynamic shared memory
// for each warp.
extern "C" __global__ void __launch_bounds__(MOST_TEAM_WARPS* WARP, 1)
    grow_middle(ROUND_ARGUMENTS) {
    __shared__ Board board;
    const Block block = {board.slots};
    const i64 first_word = blockIdx.x * search.middle_words;
    const int n_planes = search.n_planes;
    const Span<Plane> planes = search.middle_work.part(first_word, 2 * n_planes).as<Plane>();
    if (threadIdx.x == 0) {
        const Span<i64> words = search.middle_work.part(first_word, search.middle_words);
        board.outside = words.part(2 * n_planes, 3 * n_planes);
        board.spare = words.part(5 * n_planes, words.size - 5 * n_planes);
    }
    while (true) {
        block.sync();
        if (threadIdx.x == 0) {
            board.ticket = atomicAdd(as_unsigned(frontier.census[N_TAKEN]), 1ULL);
            board.best = no_offer(), board.n_inside = board.n_filled = 0;
        }
        block.sync();
        if (board.ticket >= round.n_middle) return;
        Node node = table.nodes[frontier.middle[board.ticket]];
        double scatter;
        i64 counts = 0;
        if (open_own_node(block, fit, search, node, scatter)) {
            for (int i = threadIdx.x; i < 3 * n_planes; i += blockDim.x) board.outside[i] = 0;
            if (threadIdx.x < WARP) {
                const int count = lay_planes(fit, node, planes);
                if (threadIdx.x == 0) board.n_planes = count;
            }
            if (threadIdx.x == 0) board.node = node, board.scatter = scatter;
            block.sync();
            search_node({fit, board.node, planes.part(0, board.n_planes), board.scatter}, search,
                        board);
            node = board.node;
            if (board.best.merit >= 0)
                counts = count_marks(block, fit, node, {0, node.n_rows, node.n_rows});
        }
        if (threadIdx.x >= WARP) continue;
        record_node(fit, table, search, round, frontier.middle[board.ticket],
                    round.n_large + board.ticket, board.best, counts, node);
        if (node.column >= 0)
            partition_entries(fit.entries, node, {0, node.n_rows, node.n_rows}, 0);
    }
}
