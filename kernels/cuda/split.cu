// Search the bins of nodes that are too large for one warp.

// A thread for each node.
extern "C" __global__ void open_nodes(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                      ARGUMENT Search search) {
    const i64 i = thread_number();
    if (i >= frontier.nodes.size) return;
    const Rule& rule = fit.rule;
    Node& node = frontier.nodes[i];
    const bool may_split = node.depth < rule.max_depth &&
                           node.n_rows >= most(rule.min_samples_split, 2 * rule.min_samples_leaf);
    frontier.states[i].is_open = may_split && !rescale(fit, node, frontier.states[i]);
    search.best[i] = no_offer();
}

__device__ Span<int> requests_of(const Search& search, int node) {
    const i64 width = 1 + search.last_turn - search.first_turn;
    return search.requests.part(node * width, width);
}

__device__ Span<unsigned char> levels_of(const Search& search, i64 offer) {
    return search.offer_levels.part(offer * NARROW_CELLS, NARROW_CELLS);
}

// Returns false if the node occupies so few bins that raw values must be searched.
__device__ bool search_bins(const Scanner<Warp, BinSource>& scanner, Offer offer, Offer& best) {
    const Warp warp;
    const Bins& bins = scanner.fit.bins;
    const Binning& binning = bins.binnings[offer.column];
    const Span<i64> rising = scanner.work.left_weight;
    i64 carried;
    const Found found = scan_in_order(scanner, carried);
    int n_occupied = 0, n_ranges = 0, next = binning.n_bins;
    for (int bin = warp.rank(); bin < binning.n_bins; bin += WARP) {
        if (rising[bin] == (bin ? rising[bin - 1] : carried)) continue;
        ++n_occupied, n_ranges += is_range(bins, binning, bin);
        if (bin > found.place) next = least(next, bin);
    }
    if (warp.reduce(n_occupied, Add()) <= RAW_SEARCH_BINS && warp.reduce(n_ranges, Add()))
        return false;
    offer.merit = offer.gain = found.gain, offer.missing_left = found.missing_left;
    offer.low_bin = found.place, offer.high_bin = warp.reduce(next, Least());
    if (offer.high_bin < binning.n_bins) {  // true values, unless refinement finds others
        offer.low = bins.edges[binning.offset + offer.low_bin];
        offer.high = bins.edges[binning.offset + offer.high_bin];
    }
    if (is_better(offer, best)) best = offer;
    return true;
}

// Grid: (dense nodes, shares of their columns); where nodes are plenty, a block for each.
// A warp takes a column at a time, and keeps its best offer. Without a stored histogram, it sums
// the node's entries in shared memory.
extern "C" __global__ void __launch_bounds__(SEARCH_WARPS* WARP, 3)
    search_dense(ARGUMENT Fit fit, ARGUMENT Frontier frontier, ARGUMENT Search search,
                 ARGUMENT Histograms store) {
    constexpr int WORDS = Work::HALF_WORDS * NARROW_CELLS / 2;
    __shared__ i64 memory[SEARCH_WARPS][WORDS];
    const Warp warp;
    const Work work({memory[threadIdx.x / WARP], WORDS}, NARROW_CELLS);
    const Node node = frontier.nodes[blockIdx.x];
    const State& state = frontier.states[blockIdx.x];
    const int n_warps = gridDim.y * SEARCH_WARPS,
              own = blockIdx.y * SEARCH_WARPS + threadIdx.x / WARP;
    const int slot = search.slots[blockIdx.x], offer_number = blockIdx.x * n_warps + own;

    Offer best = no_offer();
    for (int turn = search.first_turn + own; state.is_open && turn < search.last_turn;
         turn += n_warps) {
        const Offer offer = offer_at(fit, node, turn);
        const Binning& binning = fit.bins.binnings[offer.column];
        const int place = store.places[offer.column];
        const bool is_wide = binning.n_bins > NARROW_BINS;
        bool is_done = place >= 0 && (slot >= 0 || !is_wide);
        if (is_done) {
            BinSource source = {binning.n_bins, offer.column, {}, store.plane_size};
            if (slot >= 0) {
                const Span<i64> histogram = stored_histogram(store, slot);
                source.stored = histogram.part(place, histogram.size - place);
            }
            const Scanner<Warp, BinSource> scanner = {warp, fit, node, work, source};
            if (binning.is_categorical) {
                search_categories(scanner, state, offer, best, levels_of(search, offer_number));
            } else if (is_wide) {
                const i64 size = ITEM_WORDS * store.wide_cells;
                const Work wide(search.wide_work.part(offer_number * size, size), store.wide_cells);
                is_done = search_bins({warp, fit, node, wide, source}, offer, best);
            } else {
                is_done = search_bins(scanner, offer, best);
            }
        }
        if (!is_done && warp.rank() == 0)
            requests_of(search, blockIdx.x)[1 + turn - search.first_turn] = 1;
    }
    best.source = offer_number;
    if (warp.rank() == 0) search.offers[offer_number] = best;
}

// A thread for each dense node.
extern "C" __global__ void choose_offers(ARGUMENT Search search) {
    const i64 node = thread_number(), n_offers = search.offers.size / search.n_dense;
    if (node >= search.n_dense) return;
    Offer best = no_offer();
    for (i64 i = node * n_offers; i < (node + 1) * n_offers; ++i)
        if (is_better(search.offers[i], best)) best = search.offers[i];
    search.best[node] = best;
}
