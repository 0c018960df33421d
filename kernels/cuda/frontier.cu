// Sort new nodes into the lists of the next round. The lists' order varies from run to run, but
// trees are read off in pre-order, where it does not show.

__device__ bool may_split(const Fit& fit, const Node& node) {
    const Rule& rule = fit.rule;
    if (node.depth >= rule.max_depth) return false;
    if (node.n_rows < most(rule.min_samples_split, 2 * rule.min_samples_leaf)) return false;
    return !rule.n_classes ||
           label_of(fit.entries, node, 0) != label_of(fit.entries, node, node.n_rows - 1);
}

// One atomic add gives the claim its place and its tiles, so both rise together.
__device__ int add_claim(Span<Claim> claims, i64& count, u64 n_tiles, Claim claim) {
    const u64 before = atomicAdd(as_unsigned(count), 1ULL << CLAIM_BITS | n_tiles);
    claim.first_tile = (unsigned)before;
    claims[before >> CLAIM_BITS] = claim;
    return before >> CLAIM_BITS;
}

// A thread for each node from `first` to `last`: roots, or pairs of children, of which `wanted` may
// leave some out. A child comes with its parent's slot, which the larger one keeps.
extern "C" __global__ void enlist_nodes(ARGUMENT Fit fit, ARGUMENT Table table,
                                        ARGUMENT Frontier frontier, ARGUMENT Search search,
                                        ARGUMENT Flags wanted, i64 first, i64 last) {
    const i64 number = least(thread_number(), last - first - 1);
    const int index = first + number;
    const bool is_own = number == thread_number();
    Node& node = table.nodes[index];
    const int n_rows = node.n_rows;
    const bool is_wanted = is_own && (!wanted.flags.size || wanted.flags[number / 2]);
    const bool is_searched = is_wanted && may_split(fit, node);
    const bool is_large = is_searched && n_rows > frontier.large_rows;
    const bool is_small = is_searched && !is_large && n_rows <= frontier.small_rows;
    const bool is_middle = is_searched && !is_large && n_rows > frontier.modest_rows;
    const bool is_modest = is_searched && !is_large && !is_middle && !is_small;

    const Span<i64> census = frontier.census;
    const auto enlist = [&](bool is_listed, Span<int> list, int word) {
        const u64 place = Warp().take_place(is_listed, as_unsigned(census[word]));
        if (is_listed) list[place] = index;
    };
    enlist(is_middle, frontier.middle, N_MIDDLE);
    enlist(is_modest, frontier.modest, N_MODEST);
    enlist(is_small, frontier.small, N_SMALL);
    const auto count_rows = [&](bool is_counted, int word) {
        const i64 count = Warp().reduce<i64>(is_counted ? n_rows : 0, Add());
        if (Warp().rank() == 0) add_to_global(census[word], count);
    };
    count_rows(is_middle, N_MIDDLE_ROWS);
    count_rows(is_searched, N_ROWS);
    if (!is_own) return;
    node.column = LEAF;

    int slot = NO_SLOT, parent_slot = NO_SLOT;
    if (is_wanted && n_rows && node.slot != NO_SLOT) {
        const Node& other = table.nodes[first + (number ^ 1)];
        if (n_rows + (number & 1) > other.n_rows)
            slot = is_large ? node.slot : NO_SLOT;
        else if (other.n_rows > frontier.large_rows && may_split(fit, other))
            parent_slot = node.slot;
    }
    const bool is_new = is_large && slot == NO_SLOT;
    node.slot = slot = is_new ? atomicAdd(as_unsigned(table.counts[N_SLOTS]), 1ULL) : slot;
    const u64 n_tiles = (n_rows + frontier.tile_rows - 1) / frontier.tile_rows;
    if (is_large)
        search.states[add_claim(frontier.large, census[LARGE], n_tiles,
                                {0, index, slot, NO_SLOT})] = {};
    // A root that sets its own scales is summed after that. Merging costs about two tiles.
    if ((is_new || parent_slot != NO_SLOT) && (node.depth || !may_rescale(fit.rule)))
        add_claim(frontier.builds, census[BUILDS], n_tiles + 2, {0, index, slot, parent_slot});
}
