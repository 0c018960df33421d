// Search entries that are sorted by value. This serves the smallest nodes, columns with too many
// bins for shared memory, nodes that occupy few bins, and refinement.

struct Items {
    Span<i64> keys;  // rising; missing values last
    Span<int> places, groups;
    Span<unsigned char> level_marks;
};

__device__ i64 entry_key(const Fit& fit, const Node& node, int column, int i) {
    const Binning& binning = fit.bins.binnings[column];
    const int row = row_of(fit.entries, node, i), code = read_code(fit.bins, row, column);
    if (code == binning.n_bins) return MISSING_KEY;
    if (is_range(fit.bins, binning, code))
        return ordered_key(read_value(fit.bins.columns[column], row));
    return ordered_key(fit.bins.edges[binning.offset + code]);
}

// Number the groups from `first`, opening one at each item for which `opens` holds.
// Returns the number of the group of missing values.
template <class Team, class Opens>
__device__ int number_groups(Team team, const Items& items, int first, Opens opens) {
    team.sync();
    i64 count = first;
    for (int start = 0; start < items.keys.size; start += team.size()) {
        const int i = start + team.rank();
        const bool is_present = i < items.keys.size && items.keys[i] != MISSING_KEY;
        const bool is_new =
            is_present && (i == 0 || (items.keys[i] != items.keys[i - 1] && opens(i)));
        const i64 number = team.scan(is_new, count);
        if (i < items.keys.size) items.groups[i] = number - is_present;
    }
    team.sync();
    return count;
}

// How many items lie left of a cut.
template <class Team>
__device__ int count_left(Team team, const Items& items, int place) {
    int count = 0;
    for (int i = team.rank(); i < items.keys.size; i += team.size())
        count += items.groups[i] <= place;
    return team.reduce(count, Add());
}

// Offer the column's best cut. If it displaces `best`, refine it and call `mark(item, mark)` on
// each item. Given `outside`, the items are instead the window of `offer`, which is only refined.
template <class Team, class Mark>
__device__ void search_items(Team team, const Fit& fit, const Node& node, const State& state,
                             const Work& work, const Items& items, Span<i64> outside, Offer offer,
                             Offer& best, Mark mark) {
    const int n_items = items.keys.size;
    const bool is_window = outside.size > 0;
    const Binning& binning = fit.bins.binnings[offer.column];
    const auto code = [&](int i) {
        return read_code(fit.bins, row_of(fit.entries, node, items.places[i]), offer.column);
    };
    ItemSource source = {0, items.places, items.groups, outside};
    const Scanner<Team, ItemSource> scanner = {team, fit, node, work, source};

    // Values are told apart within these bins, and only bins are told apart beyond them.
    int low = 0, high = is_window || binning.is_discrete ? binning.n_bins : -1;
    bool is_refining = is_window;
    while (true) {
        source.count =
            is_window + number_groups(team, items, is_window, [&](int i) {
                if (low == 0 && high == binning.n_bins) return true;
                return high < 0 ? code(i) != code(i - 1) : code(i) >= low && code(i - 1) <= high;
            });
        if (binning.is_categorical) {
            if (!search_categories(scanner, state, offer, best, items.level_marks)) return;
            for (int i = team.rank(); i < n_items; i += team.size())
                mark(i, items.level_marks[items.groups[i]]);
            return;
        }
        if (high < 0 && source.count <= RAW_SEARCH_BINS) {
            high = binning.n_bins;
            continue;
        }
        i64 carried;
        const Found found = scan_in_order(scanner, carried);
        offer.gain = found.gain, offer.missing_left = found.missing_left;
        if (!is_refining) offer.merit = found.gain;
        if (!is_refining && !is_better(offer, best)) return;

        const int n_left = count_left(team, items, found.place);
        const bool has_next = n_left < n_items && items.keys[n_left] != MISSING_KEY;
        if (high < 0 && has_next) {
            low = code(n_left - 1), high = code(n_left), is_refining = true;
            continue;
        }
        // Beyond a window's items, the offer's own values stand: those bins hold one value.
        if (n_left > 0) offer.low = key_value(items.keys[n_left - 1]);
        if (has_next) offer.high = key_value(items.keys[n_left]);
        for (int i = team.rank(); i < n_items; i += team.size())
            mark(i, items.keys[i] == MISSING_KEY ? MISSING : i < n_left ? LEFT : RIGHT);
        best = offer;
        return;
    }
}

// A warp for each node of at most `WARP` entries, which it sorts for each column in turn.
extern "C" __global__ void __launch_bounds__(SEARCH_WARPS* WARP, 3)
    search_small(ARGUMENT Fit fit, ARGUMENT Frontier frontier, ARGUMENT Search search) {
    constexpr int ROOM = WARP + 8, WORDS = Work::HALF_WORDS * ROOM / 2;
    __shared__ i64 memory[SEARCH_WARPS][WORDS], keys[SEARCH_WARPS][WARP];
    __shared__ int places[SEARCH_WARPS][WARP], groups[SEARCH_WARPS][WARP];
    __shared__ unsigned char level_marks[SEARCH_WARPS][ROOM];
    const Warp warp;
    const i64 number = search.n_dense + warp_number();
    if (number >= frontier.nodes.size || !frontier.states[number].is_open) return;
    const Node node = frontier.nodes[number];
    const int own = threadIdx.x / WARP, lane = warp.rank(), n = node.n_rows;
    const Work work({memory[own], WORDS}, ROOM);
    const Items items = {
        {keys[own], n}, {places[own], n}, {groups[own], n}, {level_marks[own], ROOM}};

    Offer best = no_offer();
    for (int turn = search.first_turn; turn < search.last_turn; ++turn) {
        const Offer offer = offer_at(fit, node, turn);
        if (offer.lateness && best.merit >= 0) break;
        warp.sync();
        if (lane < n)
            items.keys[lane] = entry_key(fit, node, offer.column, lane), items.places[lane] = lane;
        sort_pairs(warp, items.keys, items.places, n);
        if (items.keys[0] == items.keys[n - 1]) continue;
        search_items(
            warp, fit, node, frontier.states[number], work, items, {}, offer, best,
            [&](int i, int mark) { fit.entries.marks[node.start + items.places[i]] = mark; });
    }
    if (lane == 0) search.best[number] = best;
}

__device__ Tile job_tile(const Frontier& frontier, const Sorting& sorting, i64 number) {
    return find_tile(sorting.tiles, number,
                     [&](int job) { return frontier.nodes[sorting.jobs[job].node].n_rows; });
}

__device__ Offer job_offer(const Fit& fit, const Node& node, const Search& search, const Job& job) {
    return job.turn == WINDOW_TURN ? search.best[job.node] : offer_at(fit, node, job.turn);
}

// A warp for each tile of a job's node. Items land in any order, since they are sorted next.
extern "C" __global__ void gather_items(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                        ARGUMENT Search search, ARGUMENT Sorting sorting) {
    const Warp warp;
    const Tile tile = job_tile(frontier, sorting, warp_number());
    if (tile.owner < 0) return;
    Job& job = sorting.jobs[tile.owner];
    const Node node = frontier.nodes[job.node];
    const int column = job_offer(fit, node, search, job).column;
    for (int first = tile.start; first < tile.stop; first += WARP) {
        const int i = first + warp.rank();
        bool is_taken = i < tile.stop;
        i64 item = job.first_item + i;
        if (job.turn == WINDOW_TURN) {
            is_taken = is_taken && fit.entries.marks[node.start + i] == WINDOW;
            int count, filled = 0;
            const int before = warp.count_before(is_taken, count);
            if (count && warp.rank() == 0) filled = atomicAdd(&job.filled, count);
            item = job.first_item + __shfl_sync(ALL_LANES, filled, 0) + before;
        }
        if (!is_taken) continue;
        sorting.keys[item] = entry_key(fit, node, column, i);
        sorting.keys[sorting.places.size + item] = tile.owner;
        sorting.places[item] = i;
    }
}

// A block for each job, once `keys` and `places` are sorted.
extern "C" __global__ void __launch_bounds__(MOST_SORTED_THREADS, 1)
    search_sorted(ARGUMENT Fit fit, ARGUMENT Frontier frontier, ARGUMENT Search search,
                  ARGUMENT Sorting sorting) {
    __shared__ i64 slots[MOST_SORTED_THREADS / WARP];
    const Job job = sorting.jobs[blockIdx.x];
    const Node node = frontier.nodes[job.node];
    const i64 room = job.n_items + SPARE_GROUPS,
              first_group = job.first_item + SPARE_GROUPS * (i64)blockIdx.x;
    const Span<i64> words = sorting.work.part(ITEM_WORDS * first_group, ITEM_WORDS * room);
    const Items items = {
        sorting.keys.part(job.first_item, job.n_items),
        sorting.places.part(job.first_item, job.n_items),
        words.as<int>().part(Work::HALF_WORDS * room, room),
        words.as<int>().part((Work::HALF_WORDS + 1) * room, room).as<unsigned char>(),
    };
    const i64 n_outside = search.outside.size / search.n_dense;
    const Span<i64> outside =
        search.outside.part(job.node * n_outside, job.turn == WINDOW_TURN ? n_outside : 0);

    Offer best = no_offer();
    search_items(Block{slots}, fit, node, frontier.states[job.node], Work(words, room), items,
                 outside, job_offer(fit, node, search, job), best,
                 [&](int i, int mark) { sorting.marks[job.first_item + i] = mark; });
    best.source = blockIdx.x;
    if (threadIdx.x == 0) sorting.offers[blockIdx.x] = best;
}

// A thread for each job; a node's first job chooses for all of them. Its window comes first.
extern "C" __global__ void choose_jobs(ARGUMENT Search search, ARGUMENT Sorting sorting) {
    const i64 first = thread_number();
    if (first >= sorting.jobs.size) return;
    const int node = sorting.jobs[first].node;
    if (first > 0 && sorting.jobs[first - 1].node == node) return;
    Offer best = search.best[node];
    best.source = -1;
    for (i64 i = first; i < sorting.jobs.size && sorting.jobs[i].node == node; ++i)
        if (sorting.jobs[i].turn == WINDOW_TURN || is_better(sorting.offers[i], best))
            best = sorting.offers[i];
    search.best[node] = best;
}

// A warp for each tile, as in `gather_items`. The job that leads marks its node's entries.
extern "C" __global__ void mark_items(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                      ARGUMENT Search search, ARGUMENT Sorting sorting) {
    const Tile tile = job_tile(frontier, sorting, warp_number());
    if (tile.owner < 0) return;
    const Job job = sorting.jobs[tile.owner];
    if (search.best[job.node].source != tile.owner) return;
    const i64 start = frontier.nodes[job.node].start;
    for (int i = tile.start + Warp().rank(); i < least(tile.stop, job.n_items); i += WARP)
        fit.entries.marks[start + sorting.places[job.first_item + i]] =
            sorting.marks[job.first_item + i];
}
