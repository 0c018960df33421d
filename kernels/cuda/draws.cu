// Random choices as pure functions of a node's key.

constexpr u64 GOLDEN = 0x9E3779B97F4A7C15ULL;

__device__ i64 mix(i64 key, i64 counter) {
    u64 state = (u64)key + (u64)(counter + 1) * GOLDEN;
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9ULL;
    state = (state ^ (state >> 27)) * 0x94D049BB133111EBULL;
    return (state ^ (state >> 31)) >> 1;
}

__device__ int permuted(i64 key, int turn, int n_columns) {
    const int bits = bit_length(n_columns - 1);
    const u64 seed = mix(key, 2), mask = (1ULL << bits) - 1;
    u64 place = turn;
    do {
        u64 state = seed;
        for (int round = 0; round < DRAW_ROUNDS; ++round) {
            state *= GOLDEN;
            place = place * (state >> 40 | 1) & mask;
            place = ((place ^ place >> (bits + 1) / 2) + (state >> 16)) & mask;
        }
    } while (place >= (u64)n_columns);
    return (place + ((mix(key, 3) >> 31) * n_columns >> 32)) % n_columns;
}

__device__ int draw_column(const Fit& fit, const Node& node, int turn) {
    const Rule& rule = fit.rule;
    const int n_columns = fit.bins.binnings.size;
    int column = turn;
    if (rule.max_features < rule.n_tree_columns || rule.ties_by_turn)
        column = permuted(node.key, turn, rule.n_tree_columns);
    if (rule.n_tree_columns < n_columns)
        column = permuted(mix(fit.roots[node.tree].key, COLUMN_STREAM), column, n_columns);
    return column;
}
