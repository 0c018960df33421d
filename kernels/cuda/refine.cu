// Mark where each entry goes, and write each node's split.

__device__ double midpoint(double low, double high) {
    const double middle = fabs(low + high) < infinite() ? (low + high) / 2 : low / 2 + high / 2;
    return low <= middle && middle < high ? middle : low;
}

// A warp marks a tile's entries by their bin in the best offer's column. It adds the number in the
// window to `n_inside`, and the sums of the others to `outside`.
__device__ void mark_entries(const Fit& fit, const Node& node, const Offer& best, Tile tile,
                             Span<unsigned char> level_marks, int* n_inside, Span<i64> outside) {
    constexpr int BATCH = 8;
    const Warp warp;
    const Binning binning = fit.bins.binnings[best.column];
    const Codes codes(fit.bins, best.column, fit.bins.codes_by_column.size > 0);
    const Span<unsigned char> marks = fit.entries.marks.part(node.start, node.n_rows);
    const bool is_between =
        fit.rule.refines && !binning.is_categorical && best.high_bin < binning.n_bins;
    const bool refines_low = is_between && is_range(fit.bins, binning, best.low_bin);
    const bool refines_high = is_between && is_range(fit.bins, binning, best.high_bin);
    const int low = best.low_bin + !refines_low, high = refines_high ? best.high_bin : best.low_bin;

    int count = 0;
    for (int first = tile.start + warp.rank(); first < tile.stop; first += BATCH * WARP) {
        int found[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; ++k)
            found[k] = codes(row_of(fit.entries, node, least(first + k * WARP, tile.stop - 1)));
#pragma unroll
        for (int k = 0; k < BATCH; ++k) {
            if (first + k * WARP >= tile.stop) break;
            const int code = found[k];
            const int mark = binning.is_categorical   ? level_marks[code]
                             : code == binning.n_bins ? MISSING
                             : code < low             ? LEFT
                             : code > high            ? RIGHT
                                                      : WINDOW;
            marks[first + k * WARP] = mark, count += mark == WINDOW;
        }
    }
    if (!refines_low && !refines_high) return;
    count = warp.reduce(count, Add());
    if (count && warp.rank() == 0) atomicAdd(n_inside, count);

    warp.sync();
    for_planes(fit, node, tile.start, tile.stop, [&](const Plane& plane) {
        i64 sums[3] = {};
        for (int i = plane.start + warp.rank(); i < plane.stop; i += WARP) {
            const i64 word = entry_word(fit, node, plane.word, i);
            const int own = marks[i];
#pragma unroll
            for (int mark = 0; mark < 3; ++mark) sums[mark] += own == mark ? word : 0;
        }
#pragma unroll
        for (int mark = 0; mark < 3; ++mark) {
            const i64 sum = warp.reduce(sums[mark], Add());
            if (warp.rank() == 0) add_to_global(outside[3 * plane.slot + mark], sum);
        }
    });
}

// How many marks are `RIGHT`, in the low half of a word, and how many `MISSING`, in the high half.
template <class Team>
__device__ i64 count_marks(Team team, const Fit& fit, const Node& node, Tile tile) {
    int n_right = 0, n_missing = 0;
#pragma unroll 8
    for (int i = tile.start + team.rank(); i < tile.stop; i += team.size()) {
        const int mark = fit.entries.marks[node.start + i];
        n_right += mark == RIGHT, n_missing += mark == MISSING;
    }
    return team.reduce((i64)n_missing << 32 | n_right, Add());
}

__device__ int count_going_right(i64 counts, bool missing_left) {
    return (int)counts + (missing_left ? 0 : counts >> 32);
}

// Write the best offer into a node, or make it a leaf. `counts` are those of all its marks.
__device__ void settle_split(const Fit& fit, const Offer& best, i64 counts, Node& node) {
    const Rule& rule = fit.rule;
    node.column = LEAF;
    if (best.merit < 0) return;
    const double gain =
        best.gain * power_of_two(node.weight_exponent) / fit.roots[node.tree].weight;
    const double unit = power_of_two(node.target_exponent - rule.target_bits);
    if (gain * unit * unit * GAIN_SLACK < rule.min_gain) return;
    const double relative =
        power_of_two(node.target_exponent - rule.target_bits - rule.target_exponent);
    node.column = best.column, node.gain = gain * relative * relative;
    node.missing_left = best.missing_left, node.saw_missing = counts >> 32 != 0;
    node.n_left = node.n_rows - count_going_right(counts, best.missing_left);
    node.threshold = infinite(), node.margin = 0, node.n_levels = best.n_levels;
    if (best.high != best.high) return;
    const Binning& binning = fit.bins.binnings[best.column];
    double low = best.low, high = best.high;
    if (!rule.refines && !best.is_raw &&
        (is_range(fit.bins, binning, best.low_bin) || is_range(fit.bins, binning, best.high_bin)))
        low = high = fit.bins.edges[binning.offset + (best.low_bin + best.high_bin - 1) / 2];
    const double threshold = node.threshold = midpoint(low, high);
    const double margin = least(least(threshold - low, high - threshold), MOST_MARGIN);
    if (threshold > low && margin > LEAST_MARGIN) node.margin = margin;
}
