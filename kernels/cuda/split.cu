// Open a node, and search one column of it by its bins.

// Set a node's scales and `scatter`, from its `state`. Returns whether it is to be searched.
__device__ bool open_node(const Fit& fit, const Search& search, Node& node, State& state) {
    if (may_rescale(fit.rule) && rescale(fit, node, state)) return false;
    if (search.needs_scatter) state.scatter = scatter_of(fit.rule, node, state);
    return true;
}

// The same for a team that has a node to itself.
template <class Team>
__device__ bool open_own_node(Team team, const Fit& fit, const Search& search, Node& node,
                              double& scatter) {
    State state = {};
    if (may_rescale(fit.rule)) find_extremes(team, fit, node, 0, node.n_rows, state);
    if (search.needs_scatter) sum_moments(team, fit, node, 0, node.n_rows, state);
    const bool is_open = open_node(fit, search, node, state);
    scatter = state.scatter;
    return is_open;
}

// Offer the column's best cut. Returns false if the node occupies so few bins that raw values must
// be searched.
template <class Source>
__device__ bool search_bins(const Scanner<Warp, Source>& scanner, Offer offer, Offer& best) {
    const Warp warp;
    const Bins& bins = scanner.fit.bins;
    const Binning binning = bins.binnings[offer.column];
    const Span<i64> rising = scanner.work.left_weight;
    i64 carried;
    offer.low_bin = scan_in_order(scanner, offer, carried), offer.merit = offer.gain;
    const bool is_coarse = !binning.is_discrete;
    if (!is_coarse && !is_better(offer, best)) return true;
    int n_occupied = 0, next = binning.n_bins;
    const auto is_occupied = [&](int bin) {
        return rising[bin] != (bin ? rising[bin - 1] : carried);
    };
    for (int bin = warp.rank(); bin < binning.n_bins; bin += WARP) {
        if (!is_occupied(bin)) continue;
        ++n_occupied;
        if (bin > offer.low_bin) next = least(next, bin);
    }
    if (is_coarse && warp.reduce(n_occupied, Add()) <= scanner.fit.rule.raw_bins) {
        bool has_range = false;
        for (int bin = warp.rank(); bin < binning.n_bins; bin += WARP)
            has_range |= is_occupied(bin) && is_range(bins, binning, bin);
        if (__ballot_sync(ALL_LANES, has_range)) return false;
    }
    if (!is_better(offer, best)) return true;
    offer.high_bin = warp.reduce(next, Least());
    if (offer.high_bin < binning.n_bins) {  // true values, unless refinement finds others
        offer.low = bins.edges[binning.offset + offer.low_bin];
        offer.high = bins.edges[binning.offset + offer.high_bin];
    }
    set_best(warp, best, offer);
    return true;
}
