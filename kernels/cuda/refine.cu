// Mark where each entry goes, and write each node's split.

__device__ double midpoint(double low, double high) {
    const double middle = fabs(low + high) < infinite() ? (low + high) / 2 : low / 2 + high / 2;
    return low <= middle && middle < high ? middle : low;
}

// A warp for each tile of the dense nodes. It marks entries by their bin in the best offer's
// column, counts those in the window, and sums the others for refinement.
extern "C" __global__ void mark_entries(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                        ARGUMENT Search search) {
    const Warp warp;
    const Tile tile = node_tile(frontier, warp_number());
    if (tile.owner < 0 || tile.owner >= search.n_dense) return;
    const Offer best = search.best[tile.owner];
    if (best.merit < 0) return;
    const Node node = frontier.nodes[tile.owner];
    const Binning binning = fit.bins.binnings[best.column];
    const Span<unsigned char> marks = fit.entries.marks.part(node.start, node.n_rows);
    int low = best.low_bin + 1, high = best.low_bin;
    const bool is_between = !binning.is_categorical && best.high_bin < binning.n_bins;
    const bool refines_low = is_between && is_range(fit.bins, binning, best.low_bin);
    const bool refines_high = is_between && is_range(fit.bins, binning, best.high_bin);
    if (refines_low) low = best.low_bin;
    if (refines_high) high = best.high_bin;

    int n_inside = 0;
    for (int i = tile.start + warp.rank(); i < tile.stop; i += WARP) {
        const int code = read_code(fit.bins, row_of(fit.entries, node, i), best.column);
        const int mark = binning.is_categorical   ? levels_of(search, best.source)[code]
                         : code == binning.n_bins ? MISSING
                         : code < low             ? LEFT
                         : code > high            ? RIGHT
                                                  : WINDOW;
        marks[i] = mark, n_inside += mark == WINDOW;
    }
    if (!refines_low && !refines_high) return;
    n_inside = warp.reduce(n_inside, Add());
    if (n_inside && warp.rank() == 0) atomicAdd(&requests_of(search, tile.owner)[0], n_inside);

    warp.sync();
    const i64 first_cell = tile.owner * (search.outside.size / search.n_dense);
    for_planes(fit, node, tile.start, tile.stop, [&](const Plane& plane) {
        i64 sums[3] = {};
        for (int i = plane.start + warp.rank(); i < plane.stop; i += WARP) {
            const i64 word = entry_word(fit, node, plane.word, i);
#pragma unroll
            for (int mark = 0; mark < 3; ++mark) sums[mark] += marks[i] == mark ? word : 0;
        }
#pragma unroll
        for (int mark = 0; mark < 3; ++mark) {
            const i64 sum = warp.reduce(sums[mark], Add());
            if (warp.rank() == 0)
                add_to_global(search.outside[first_cell + 3 * plane.slot + mark], sum);
        }
    });
}

// A thread for each node. One that is open but has no offer stays unsearched, so that the host
// can have it draw more columns.
extern "C" __global__ void settle_splits(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                         ARGUMENT Search search) {
    const i64 i = thread_number();
    if (i >= frontier.nodes.size) return;
    const Rule& rule = fit.rule;
    const Offer best = search.best[i];
    Node& node = frontier.nodes[i];
    node.column = frontier.states[i].is_open && best.merit < 0 ? UNSEARCHED : LEAF;
    const double gain =
        best.gain * power_of_two(node.weight_exponent) / fit.roots[node.tree].weight;
    const double unit = power_of_two(node.target_exponent - rule.target_bits);
    if (best.merit < 0 || gain * unit * unit * GAIN_SLACK < rule.min_gain) return;
    const double relative =
        power_of_two(node.target_exponent - rule.target_bits - rule.target_exponent);
    node.column = best.column, node.gain = gain * relative * relative;
    node.missing_left = best.missing_left, node.n_left = 0;
    node.threshold = infinite(), node.margin = 0, node.saw_missing = false;
    if (best.high == best.high) {
        const double threshold = node.threshold = midpoint(best.low, best.high);
        if (threshold > best.low) node.margin = least(threshold - best.low, best.high - threshold);
    }
}

// A warp for each tile, after `settle_splits`. It sends the missing values their way.
extern "C" __global__ void settle_marks(ARGUMENT Fit fit, ARGUMENT Frontier frontier) {
    const Warp warp;
    const Tile tile = node_tile(frontier, warp_number());
    if (tile.owner < 0 || frontier.nodes[tile.owner].column < 0) return;
    Node& node = frontier.nodes[tile.owner];
    int n_left = 0;
    for (int i = tile.start + warp.rank(); i < tile.stop; i += WARP) {
        unsigned char& mark = fit.entries.marks[node.start + i];
        if (mark == MISSING) mark = node.missing_left ? LEFT : RIGHT, node.saw_missing = true;
        n_left += mark == LEFT;
    }
    n_left = warp.reduce(n_left, Add());
    if (n_left && warp.rank() == 0) atomicAdd(&node.n_left, n_left);
}

// A warp for each tile of nodes that split on categories. An entry that goes against the missing
// values gives its node and code, and any other -1.
extern "C" __global__ void list_categories(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                           ARGUMENT Listing listing) {
    const Tile tile = node_tile(frontier, warp_number());
    if (tile.owner < 0) return;
    const Node node = frontier.nodes[tile.owner];
    for (int i = tile.start + Warp().rank(); i < tile.stop; i += WARP) {
        const bool is_listed =
            (fit.entries.marks[node.start + i] == LEFT) != (node.missing_left != 0);
        const int code = read_code(fit.bins, row_of(fit.entries, node, i), node.column);
        listing.found[listing.starts[tile.owner] + i] =
            is_listed ? (i64)tile.owner << 32 | code : -1;
    }
}
