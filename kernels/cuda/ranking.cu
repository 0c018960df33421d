// Search entries that are sorted by value. This serves columns with too many bins for shared
// memory, nodes that occupy few bins, and refinement.

struct Items {
    Span<i64> keys;  // rising; missing values last
    Span<int> places;
    Span<i64> words;  // `ITEM_WORDS` for each item and each spare group

    __device__ i64 room() const { return keys.size + SPARE_GROUPS; }
    __device__ Span<int> spare(int number) const {
        return words.as<int>().part((WORK_HALF_WORDS + number) * room(), room());
    }
    __device__ Span<int> groups() const { return spare(0); }
    __device__ Span<unsigned char> level_marks() const { return spare(1).as<unsigned char>(); }
    __device__ Span<unsigned char> marks() const { return spare(2).as<unsigned char>(); }
};

// The key of a row's value if `is_raw`, and otherwise of its bin's edge.
__device__ i64 value_key(const Bins& bins, int column, int row, int code, bool is_raw) {
    const Binning& binning = bins.binnings[column];
    if (code == binning.n_bins) return MISSING_KEY;
    if (is_raw && is_range(bins, binning, code))
        return ordered_key(read_value(bins.columns[column], row));
    return ordered_key(bins.edges[binning.offset + code]);
}

// A warp makes items of a tile's entries or, given `filled` to count them, of those in the window.
// They land in any order, since they are sorted next.
__device__ void gather_items(const Fit& fit, const Node& node, int column, Tile tile, int* filled,
                             Span<i64> keys, Span<int> places) {
    const Codes codes(fit.bins, column);
    for (int first = tile.start; first < tile.stop; first += WARP) {
        const int i = first + Warp().rank();
        const bool is_taken =
            i < tile.stop && (!filled || fit.entries.marks[node.start + i] == WINDOW);
        const int item = filled ? Warp().take_place(is_taken, filled) : i;
        if (!is_taken) continue;
        const int row = row_of(fit.entries, node, i);
        keys[item] = value_key(fit.bins, column, row, codes(row), true);
        places[item] = i;
    }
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
        if (i < items.keys.size) items.groups()[i] = number - is_present;
    }
    team.sync();
    return count;
}

// How many items lie left of a cut.
template <class Team>
__device__ int count_left(Team team, const Items& items, int place) {
    int count = 0;
    for (int i = team.rank(); i < items.keys.size; i += team.size())
        count += items.groups()[i] <= place;
    return team.reduce(count, Add());
}

// Offer the column's best cut. If it displaces `best`, refine it, set the items' marks and return
// true. Given `outside`, the items are instead the window of `offer`, which is only refined.
template <class Team>
__device__ bool search_items(Team team, const Visit& visit, const Items& items, Span<i64> outside,
                             Offer offer, Offer& best) {
    const Fit& fit = visit.fit;
    const int n_items = items.keys.size, n_bins = fit.bins.binnings[offer.column].n_bins;
    const bool is_window = outside.size > 0;
    const Binning& binning = fit.bins.binnings[offer.column];
    const auto code = [&](int i) {
        return Codes(fit.bins, offer.column)(row_of(fit.entries, visit.node, items.places[i]));
    };
    ItemSource source = {0, items.places, items.groups(), outside};
    const Work work(items.words, items.room());
    const Scanner<Team, ItemSource> scanner = {visit, team, work, source};

    // Values are told apart within these bins, and only bins are told apart beyond them.
    int low = 0, high = is_window || binning.is_discrete ? n_bins : -1;
    bool is_refining = is_window;
    while (true) {
        source.count =
            is_window + number_groups(team, items, is_window, [&](int i) {
                if (low == 0 && high == n_bins) return true;
                return high < 0 ? code(i) != code(i - 1) : code(i) >= low && code(i - 1) <= high;
            });
        if (binning.is_categorical) {
            if (!search_categories(scanner, offer, best, items.level_marks())) return false;
            for (int i = team.rank(); i < n_items; i += team.size())
                items.marks()[i] = items.level_marks()[items.groups()[i]];
            return true;
        }
        if (high < 0 && source.count <= fit.rule.raw_bins) {
            high = n_bins, offer.is_raw = true;
            continue;
        }
        i64 carried;
        const int place = scan_in_order(scanner, offer, carried);
        if (!is_refining) offer.merit = offer.gain;
        if (!is_refining && !is_better(offer, best)) return false;

        const int n_left = count_left(team, items, place);
        const bool has_next = n_left < n_items && items.keys[n_left] != MISSING_KEY;
        if (!is_refining && has_next)
            offer.low_bin = code(n_left - 1), offer.high_bin = code(n_left);
        if (high < 0 && has_next && fit.rule.refines) {
            low = offer.low_bin, high = offer.high_bin, is_refining = true;
            continue;
        }
        // Beyond a window's items, the offer's own values stand: those bins hold one value.
        if (n_left > 0) offer.low = key_value(items.keys[n_left - 1]);
        if (has_next) offer.high = key_value(items.keys[n_left]);
        for (int i = team.rank(); i < n_items; i += team.size())
            items.marks()[i] = items.keys[i] == MISSING_KEY ? MISSING : i < n_left ? LEFT : RIGHT;
        set_best(team, best, offer);
        return true;
    }
}

// Give the items' marks to their entries. Returns the offer's `n_levels`.
template <class Team>
__device__ int commit_items(Team team, const Fit& fit, const Search& search, const Node& node,
                            const Items& items, const Offer& offer) {
    for (int i = team.rank(); i < items.keys.size; i += team.size())
        fit.entries.marks[node.start + items.places[i]] = items.marks()[i];
    if (!fit.bins.binnings[offer.column].is_categorical) return 0;
    return list_against(
        team, offer, items.keys.size, listed_of(search, node),
        [&](int i) { return i && items.keys[i] == items.keys[i - 1] ? WINDOW : items.marks()[i]; },
        [&](int i) { return key_value(items.keys[i]); });
}
