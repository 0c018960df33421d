// Random choices as pure functions of a node's key.

__device__ i64 mix(i64 key, i64 counter) {
    u64 state = (u64)key + (u64)(counter + 1) * 0x9E3779B97F4A7C15ULL;
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9ULL;
    state = (state ^ (state >> 27)) * 0x94D049BB133111EBULL;
    return (state ^ (state >> 31)) >> 1;
}

__device__ int draw_column(const Fit& fit, const Node& node, int turn) {
    const int n_columns = fit.bins.binnings.size;
    if (fit.rule.max_features == n_columns) return turn;
    const int half = (bit_length(n_columns - 1) + 1) >> 1, mask = (1 << half) - 1;
    int place = turn;
    do {
        int high = place >> half, low = place & mask;
        for (int step = 0; step < DRAW_ROUNDS; ++step) {
            const int next = high ^ (mix(node.key, 3 + step + DRAW_ROUNDS * low) & mask);
            high = low, low = next;
        }
        place = high << half | low;
    } while (place >= n_columns);
    return (place + mix(node.key, 2) % n_columns) % n_columns;
}
