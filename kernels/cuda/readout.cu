// Read trees off the table in pre-order. Each round's nodes lie together, after their parents.

// A thread for each node from `first` to `last`, once later ones are counted.
extern "C" __global__ void count_leaves(ARGUMENT Table table, ARGUMENT Ranks ranks, i64 first,
                                        i64 last) {
    const i64 i = first + thread_number();
    if (i >= last) return;
    const int child = table.nodes[i].first_child;
    ranks.n_leaves[i] =
        table.nodes[i].column < 0 ? 1 : ranks.n_leaves[child] + ranks.n_leaves[child + 1];
}

// A thread for each node from `first` to `last`, once earlier ones are listed.
extern "C" __global__ void list_nodes(ARGUMENT Table table, ARGUMENT Ranks ranks,
                                      ARGUMENT Listing listing, ARGUMENT Splits splits, i64 first,
                                      i64 last) {
    const i64 i = first + thread_number();
    if (i >= last || ranks.leaves_before[i] < 0) return;
    const Node node = table.nodes[i];
    const int leaf = ranks.leaves_before[i], split = ranks.splits_before[i],
              child = node.first_child;
    splits.n_children[split + leaf] = node.column < 0 ? 0 : 2;
    if (node.column < 0) {
        listing.leaves[leaf] = i;
        return;
    }
    listing.splits[split] = i, splits.split_features[split] = node.column;
    splits.split_thresholds[split] = node.n_levels ? not_a_number() : node.threshold;
    splits.split_margins[split] = node.margin, splits.split_gains[split] = node.gain;
    splits.split_missing_children[split] = !node.missing_left;
    splits.split_saw_missing[split] = node.saw_missing;
    ranks.leaves_before[child] = leaf,
    ranks.leaves_before[child + 1] = leaf + ranks.n_leaves[child];
    ranks.splits_before[child] = split + 1,
    ranks.splits_before[child + 1] = split + ranks.n_leaves[child];
}

template <class Team>
__device__ void tally_leaf(Team team, const Fit& fit, const Node& node, const Tallies& tallies,
                           int leaf) {
    const bool is_counting = !tallies.weights.size;
    i64 slot = is_counting ? 0 : tallies.starts[leaf];
    for (int start = 0, stop; start < node.n_rows; start = stop, ++slot) {
        stop = class_end(team, fit.entries, node, start, node.n_rows);
        if (is_counting) continue;
        Tally tally = {(double)(stop - start)};
        if (fit.entries.targets.size || fit.entries.weights.size) {
            State state;
            find_extremes(team, fit, node, start, stop, state);
            sum_moments(team, fit, node, start, stop, state);
            tally = moments(fit.rule, state, fit.rule.target_exponent);
        }
        if (team.rank()) continue;
        tallies.weights[slot] = tally.weight,
        tallies.labels[slot] = label_of(fit.entries, node, start);
        if (!fit.rule.n_classes)
            tallies.means[slot] = tally.mean, tallies.variances[slot] = tally.variance;
    }
    if (is_counting) tallies.starts[leaf + 1] = slot, tallies.rows[leaf] = node.n_rows;
}

// A thread for each leaf. It counts the tallies if there is no room for them yet. Otherwise it
// leaves a leaf with many entries to sum on the shortlist.
extern "C" __global__ void tally_leaves(ARGUMENT Fit fit, ARGUMENT Table table,
                                        ARGUMENT Tallies tallies, ARGUMENT Shortlist shortlist) {
    const i64 leaf = thread_number();
    if (leaf >= tallies.leaves.size) return;
    const Node node = table.nodes[tallies.leaves[leaf]];
    const bool is_summed =
        tallies.weights.size && (fit.entries.targets.size || fit.entries.weights.size);
    if (is_summed && node.n_rows > SOLO_ROWS)
        shortlist.items[atomicAdd(&shortlist.count[0], 1)] = leaf;
    else
        tally_leaf(Solo(), fit, node, tallies, leaf);
}

// Each block takes its share of the shortlist.
extern "C" __global__ void __launch_bounds__(256)
    tally_long_leaves(ARGUMENT Fit fit, ARGUMENT Table table, ARGUMENT Tallies tallies,
                      ARGUMENT Shortlist shortlist) {
    __shared__ i64 slots[WARP];
    for (int i = blockIdx.x; i < shortlist.count[0]; i += gridDim.x) {
        const Node node = table.nodes[tallies.leaves[shortlist.items[i]]];
        tally_leaf(Block{slots}, fit, node, tallies, shortlist.items[i]);
    }
}
