// The steps of a round for its large nodes, whose tiles and columns many warps share.

// The tile of this warp. Past the last, `owner` is -1.
struct LargeTile {
    int owner = -1;
    Node node;
    Tile tile = {0, 0, 0};

    __device__ LargeTile(const Table& table, const Frontier& frontier, const Round& round) {
        if (warp_number() >= round.n_tiles) return;
        owner = find_owner(round.n_large, warp_number(),
                           [&](int i) { return frontier.large[i].first_tile; });
        const Claim claim = frontier.large[owner];
        node = table.nodes[claim.node];
        tile = {warp_number() - claim.first_tile, frontier.tile_rows, node.n_rows};
    }
};

__device__ Span<int> requests_of(const Fit& fit, const Search& search, i64 owner) {
    return search.requests.part(owner * (2 + fit.rule.n_tree_columns), 2 + fit.rule.n_tree_columns);
}

__device__ Span<i64> outside_of(const Search& search, i64 owner) {
    return search.outside.part(owner * 3 * search.n_planes, 3 * search.n_planes);
}

__device__ Span<unsigned char> levels_of(const Search& search, i64 offer) {
    const i64 size = search.offer_levels.size ? NARROW_CELLS : 0;
    return search.offer_levels.part(offer * size, size);
}

__device__ Visit visit_large(const Fit& fit, const Search& search, const Node& node, i64 owner) {
    const State& state = search.states[owner];
    return {fit, node, search.planes.part(owner * search.n_planes, state.n_planes), state.scatter};
}

#define ROUND_ARGUMENTS                                                                         \
    ARGUMENT Fit fit, ARGUMENT Table table, ARGUMENT Frontier frontier, ARGUMENT Search search, \
        ARGUMENT Round round

// A warp for each tile.
extern "C" __global__ void find_large_extremes(ROUND_ARGUMENTS) {
    const LargeTile own(table, frontier, round);
    if (own.owner < 0) return;
    State found;
    find_extremes(Warp(), fit, own.node, own.tile.start, own.tile.stop, found);
    if (Warp().rank()) return;
    State& state = search.states[own.owner];
    add_to_global(state.weight, found.weight);
    atomicMax(&state.highest, found.highest);
    atomicMax(&state.not_lowest, found.not_lowest);
    atomicMax(&state.heaviest, found.heaviest);
}

// A warp for each tile, after `find_large_extremes`.
extern "C" __global__ void sum_large_moments(ROUND_ARGUMENTS) {
    const LargeTile own(table, frontier, round);
    if (own.owner < 0) return;
    State& state = search.states[own.owner];
    State found = {state.highest, state.not_lowest, state.heaviest};
    sum_moments(Warp(), fit, own.node, own.tile.start, own.tile.stop, found);
    if (Warp().rank()) return;
#pragma unroll
    for (int limb = 0; limb < 6; ++limb) add_to_global(state.limbs[limb], found.limbs[limb]);
}

// A warp for each node.
extern "C" __global__ void open_large(ROUND_ARGUMENTS) {
    const Warp warp;
    const i64 owner = warp_number();
    if (owner >= round.n_large) return;
    Node node = table.nodes[frontier.large[owner].node];
    State state = search.states[owner];
    if (open_node(fit, search, node, state))
        state.n_planes =
            lay_planes(fit, node, search.planes.part(owner * search.n_planes, search.n_planes));
    const Span<int> requests = requests_of(fit, search, owner);
    for (int i = warp.rank(); i < requests.size; i += WARP) requests[i] = i ? 0 : node.n_rows;
    for (int i = warp.rank(); i < 3 * search.n_planes; i += WARP) outside_of(search, owner)[i] = 0;
    warp.sync();
    if (warp.rank() == 0)
        table.nodes[frontier.large[owner].node] = node, search.states[owner] = state;
}

// Each warp takes a share of a node's columns at a time, and leaves its best offer. A column that
// the histogram cannot settle becomes a request.
extern "C" __global__ void __launch_bounds__(SEARCH_WARPS* WARP, 3)
    search_large(ROUND_ARGUMENTS, ARGUMENT Histograms store) {
    __shared__ i64 memory[SEARCH_WARPS][NARROW_WORDS];
    const Warp warp;
    const Work narrow({memory[threadIdx.x / WARP], NARROW_WORDS}, NARROW_CELLS);
    const int n_shares = round.n_shares;
    for (int task = warp_number(); task < round.n_large * n_shares;
         task += gridDim.x * SEARCH_WARPS) {
        const int owner = task / n_shares;
        const Node& node = table.nodes[frontier.large[owner].node];
        const Visit visit = visit_large(fit, search, node, owner);
        const Span<i64> histogram = stored_histogram(store, node.slot);
        Offer& best = search.offers[task];
        set_best(warp, best, no_offer());
        for (int turn = task % n_shares; visit.planes.size && turn < fit.rule.n_tree_columns;
             turn += n_shares) {
            Offer offer = offer_at(fit, node, turn);
            offer.source = task;
            if (offer.lateness && best.merit >= 0) break;
            const Binning& binning = fit.bins.binnings[offer.column];
            const int place = store.places[offer.column];
            bool is_done = place >= 0;
            if (is_done) {
                const StoredSource source = {binning.n_bins,
                                             histogram.part(place, histogram.size - place),
                                             store.plane_size};
                const Scanner<Warp, StoredSource> scanner = {visit, warp, narrow, source};
                if (binning.is_categorical) {
                    search_categories(scanner, offer, best, levels_of(search, task));
                } else if (binning.n_bins > NARROW_BINS) {
                    const i64 size = ITEM_WORDS * search.wide_cells;
                    const Work wide(search.wide_work.part(warp_number() * size, size),
                                    search.wide_cells);
                    is_done = search_bins<StoredSource>({visit, warp, wide, source}, offer, best);
                } else {
                    is_done = search_bins(scanner, offer, best);
                }
            }
            if (!is_done && warp.rank() == 0) requests_of(fit, search, owner)[2 + turn] = 1;
        }
    }
}

// A warp for each node. It takes the best of its shares' offers, and drops the requests that come
// too late to displace it.
extern "C" __global__ void choose_offers(ROUND_ARGUMENTS) {
    const Warp warp;
    const i64 owner = warp_number();
    if (owner >= round.n_large) return;
    Offer best = no_offer();
    for (int share = warp.rank(); share < round.n_shares; share += WARP)
        if (is_better(search.offers[owner * round.n_shares + share], best))
            best = search.offers[owner * round.n_shares + share];
    const int lane = leading_lane(best);
    best = lane < 0 ? no_offer() : search.offers[__shfl_sync(ALL_LANES, best.source, lane)];
    const Node node = table.nodes[frontier.large[owner].node];
    best.n_levels = list_bins_against(fit, search, node, best, levels_of(search, best.source));
    if (warp.rank() == 0) search.best[owner] = best;
    const Span<int> requests = requests_of(fit, search, owner);
    const int first_late = 2 + fit.rule.max_features + best.lateness;
    for (int i = first_late + warp.rank(); lane >= 0 && i < requests.size; i += WARP)
        requests[i] = 0;
}

// A warp for each tile.
extern "C" __global__ void mark_large(ROUND_ARGUMENTS) {
    const LargeTile own(table, frontier, round);
    if (own.owner < 0 || search.best[own.owner].merit < 0) return;
    const Offer best = search.best[own.owner];
    mark_entries(fit, own.node, best, own.tile, levels_of(search, best.source),
                 &requests_of(fit, search, own.owner)[1], outside_of(search, own.owner));
}

// A warp for each tile, once the marks are final.
extern "C" __global__ void count_large(ROUND_ARGUMENTS) {
    const LargeTile own(table, frontier, round);
    if (own.owner < 0 || search.best[own.owner].merit < 0) return;
    const i64 counts = count_marks(Warp(), fit, own.node, own.tile);
    if (Warp().rank() == 0) search.tile_counts[warp_number()] = counts;
}

// A block for each node. Each tile's counts become those of the tiles before it.
extern "C" __global__ void __launch_bounds__(512) settle_large(ROUND_ARGUMENTS) {
    __shared__ i64 slots[WARP];
    const Claim claim = frontier.large[blockIdx.x];
    const Offer best = search.best[blockIdx.x];
    Node node = table.nodes[claim.node];
    const int n_tiles = best.merit < 0 ? 0 : (node.n_rows - 1) / frontier.tile_rows + 1;
    const Span<i64> counts = search.tile_counts.part(claim.first_tile, n_tiles);
    const int run = (n_tiles + blockDim.x - 1) / blockDim.x;
    const int first = least<int>(threadIdx.x * run, n_tiles), last = least(first + run, n_tiles);
    i64 own = 0, total = 0;
    for (int i = first; i < last; ++i) own += counts[i];
    i64 before = Block{slots}.scan(own, total) - own;
    for (int i = first; i < last; ++i) own = counts[i], counts[i] = before, before += own;
    if (threadIdx.x < WARP)
        record_node(fit, table, search, round, claim.node, blockIdx.x, best, total, node);
}

// A warp for each tile.
extern "C" __global__ void partition_large(ROUND_ARGUMENTS) {
    const LargeTile own(table, frontier, round);
    if (own.owner < 0 || own.node.column < 0) return;
    partition_entries(fit.entries, own.node, own.tile,
                      count_going_right(search.tile_counts[warp_number()], own.node.missing_left));
}
