// Move split nodes' entries to their children: count by tile, scan the counts, then scatter.

// A warp for each tile.
extern "C" __global__ void count_right(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                       ARGUMENT Counts counts) {
    const Warp warp;
    const Tile tile = node_tile(frontier, warp_number());
    if (tile.owner < 0) return;
    int count = 0;
    for (int i = tile.start + warp.rank(); i < tile.stop; i += WARP)
        count += fit.entries.marks[frontier.nodes[tile.owner].start + i];
    count = warp.reduce(count, Add());
    if (warp.rank() == 0) counts.by_tile[warp_number() + 1] = count;
}

// A warp for each tile, once `by_tile` holds running sums. The move is stable.
extern "C" __global__ void partition_entries(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                             ARGUMENT Counts counts) {
    const Warp warp;
    const Tile tile = node_tile(frontier, warp_number());
    if (tile.owner < 0) return;
    const Entries& entries = fit.entries;
    const Node node = frontier.nodes[tile.owner];
    const i64 source = first_entry(entries, node),
              target = node.start + (~node.depth & 1) * entries.marks.size;
    i64 n_right = counts.by_tile[warp_number()] - counts.by_tile[frontier.tiles.starts[tile.owner]];
    for (int first = tile.start; first < tile.stop; first += WARP) {
        const int i = first + warp.rank();
        const bool is_right = i < tile.stop && entries.marks[node.start + i] == RIGHT;
        int count;
        const i64 earlier = n_right + warp.count_before(is_right, count);
        n_right += count;
        if (i >= tile.stop) continue;
        const i64 place = target + (is_right ? node.n_left + earlier : i - earlier);
        entries.rows[place] = entries.rows[source + i];
        if (entries.targets.size) entries.targets[place] = entries.targets[source + i];
        if (entries.weights.size) entries.weights[place] = entries.weights[source + i];
    }
}
