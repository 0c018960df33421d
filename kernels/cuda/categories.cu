// Split a column's categories into two subsets. Missing values count as one more category.

struct Levels {
    int count, n_classes;
    Totals totals;
};

// List the occupied groups in `work.level_groups`, and leave every group's weight in
// `work.left_weight` and plane `slot` in `work.right_terms`.
template <class Team, class Source>
__device__ Levels list_levels(const Scanner<Team, Source>& scanner, int slot) {
    const Team team = scanner.team;
    const Work& work = scanner.work;
    const int n_groups = scanner.source.count + 1;
    Levels levels = {};
    scanner.for_sums([&](const Plane& plane) {
        levels.totals.add(scanner.fit.rule, plane, scanner.total());
        levels.n_classes += plane.word == WEIGHT;
#pragma unroll 1
        for (int i = team.rank(); i < n_groups; i += team.size()) {
            if (plane.word == WEIGHT)
                work.left_weight[i] = work.sums[i] + (plane.start ? work.left_weight[i] : 0);
            if (plane.slot == slot) work.right_terms[i] = work.sums[i];
        }
    });
    i64 count = 0;
#pragma unroll 1
    for (int first = 0; first < n_groups; first += team.size()) {
        const int group = first + team.rank();
        const bool is_occupied = group < n_groups && work.left_weight[group] > 0;
        const i64 number = team.scan(is_occupied, count);
        if (is_occupied) work.level_groups[number - 1] = group;
    }
    team.sync();
    levels.count = count;
    return levels;
}

__device__ double impurity_of(const Visit& visit, const Totals& totals) {
    const Rule& rule = visit.fit.rule;
    if (rule.n_classes) return totals.class_impurity(rule);
    if (rule.criterion == SQUARED_ERROR) return visit.scatter * totals.weight;
    const double amount = totals.amount, n_rows = visit.node.n_rows;
    return most(visit.scatter - amount * amount / n_rows, 0.0) * n_rows / totals.weight;
}

__device__ double chance_gain(int criterion, double impurity, i64 weight, double freedom) {
    if (criterion == MISCLASSIFICATION) return sqrt(freedom) * impurity;
    return freedom * (criterion == ENTROPY ? most(impurity, HALF_NAT * weight) : impurity);
}

// Move `slot` and `weight` on to the next class by falling weight, then rising class.
template <class Team, class Source>
__device__ void next_heaviest(const Scanner<Team, Source>& scanner, int& slot, i64& weight) {
    const int previous = slot;
    const i64 limit = weight;
    weight = 0;
    scanner.for_sums([&](const Plane& plane) {
        const i64 total = scanner.total();
        const bool follows = total < limit || (total == limit && plane.slot > previous);
        if (plane.word == WEIGHT && follows && total > weight) slot = plane.slot, weight = total;
    });
}

// Sort the levels by plane `slot`'s share of their weight, then by code, and try each prefix.
template <class Team, class Source>
__device__ Choice scan_ordered_levels(const Scanner<Team, Source>& scanner, const Judge& judge,
                                      int slot) {
    const Team team = scanner.team;
    const Work& work = scanner.work;
    const Levels levels = list_levels(scanner, slot);
    const Span<i64> keys = work.left_terms.as<i64>();
#pragma unroll 1
    for (int level = team.rank(); level < levels.count; level += team.size()) {
        const int group = work.level_order[level] = work.level_groups[level];
        keys[level] = ordered_key(work.right_terms[group] / work.left_weight[group]);
    }
    sort_pairs(team, keys, work.level_order, levels.count);
    scanner.for_sums([&](const Plane& plane) {
        scanner.add_in_order(plane, 0, levels.count - 1, false,
                             [&](int i) { return work.sums[work.level_order[i]]; });
    });
    return best_cut(team, judge, work, 0, levels.count - 1, 0);
}

__device__ int subset_at(int place) { return (place + 1) ^ ((place + 1) >> 1); }

// Try every subset in Gray-code order, as many at a time as the arrays hold.
template <class Team, class Source>
__device__ Choice scan_subsets(const Scanner<Team, Source>& scanner, const Judge& judge,
                               const Levels& levels) {
    const Team team = scanner.team;
    const Work& work = scanner.work;
    const int n_subsets = (1 << (levels.count - 1)) - 1;
    Choice best;
    for (int first = 0; first < n_subsets; first += work.sums.size) {
        const int n_cuts = least<int>(work.sums.size, n_subsets - first);
        scanner.for_sums([&](const Plane& plane) {
            const i64 total = scanner.total();
#pragma unroll 1
            for (int i = team.rank(); i < n_cuts; i += team.size()) {
                i64 left = 0;
#pragma unroll 1
                for (int level = 0; level < levels.count; ++level)
                    if ((subset_at(first + i) >> level) & 1)
                        left += work.sums[work.level_groups[level]];
                add_plane(scanner.fit.rule, work, plane, 0, i, left, total);
            }
        });
        Choice choice = best_cut(team, judge, work, 0, n_cuts, 0);
        choice.place += first;
        if (choice.score > best.score) best = choice;
    }
    return best;
}

// Offer the column's best subset. If it displaces `best`, write each group's mark, which is
// `WINDOW` for an empty one.
template <class Team, class Source>
__device__ bool search_categories(const Scanner<Team, Source>& scanner, Offer offer, Offer& best,
                                  Span<unsigned char> level_marks) {
    const Team team = scanner.team;
    const Work& work = scanner.work;
    const Rule& rule = scanner.fit.rule;
    const Node& node = scanner.node;
    const Levels levels = list_levels(scanner, -1);
    if (levels.count < 2) return false;
    double chance = 0, bar = NO_GAIN;
    if (scanner.fit.bins.binnings[offer.column].n_bins > CHANCE_LEVELS) {
        if (levels.count == node.n_rows) return false;
        const double impurity = impurity_of(scanner, levels.totals);
        const double freedom = (double)(levels.count - 1) / (node.n_rows - 1);
        chance = chance_gain(rule.criterion, impurity, levels.totals.weight, freedom);
        bar = LEAST_MERIT * impurity;
    }

    const bool has_missing = work.level_groups[levels.count - 1] == scanner.source.count;
    const bool has_many = levels.n_classes > 2;
    const bool every_subset = has_many && levels.count - has_missing <= EXHAUSTIVE_LEVELS;
    const int n_tries = has_many && !every_subset ? least(levels.n_classes, ORDERING_CLASSES) : 1;
    // With two classes the later one orders the levels; in regression, the weighted targets do.
    int slot = rule.n_classes ? label_of(scanner.fit.entries, node, node.n_rows - 1) : 1;
    i64 slot_weight = MISSING_KEY;
    bool has_won = false;
    const Judge judge(scanner.fit, node, levels.totals);
    for (int attempt = 0; attempt < n_tries; ++attempt) {
        if (has_many && !every_subset) next_heaviest(scanner, slot, slot_weight);
        const Choice choice = every_subset ? scan_subsets(scanner, judge, levels)
                                           : scan_ordered_levels(scanner, judge, slot);
        offer.gain = judge.gain(choice.score), offer.merit = offer.gain - chance;
        if (!(offer.merit > bar && is_better(offer, best))) continue;
#pragma unroll 1
        for (int i = team.rank(); i <= scanner.source.count; i += team.size())
            level_marks[i] = WINDOW;
        team.sync();
#pragma unroll 1
        for (int i = team.rank(); i < levels.count; i += team.size()) {
            const bool is_left =
                every_subset ? (subset_at(choice.place) >> i) & 1 : i <= choice.place;
            level_marks[every_subset ? work.level_groups[i] : work.level_order[i]] =
                is_left ? LEFT : RIGHT;
        }
        team.sync();
        offer.missing_left = has_missing
                                 ? level_marks[scanner.source.count] == LEFT
                                 : choice.left_weight > levels.totals.weight - choice.left_weight;
        judge.set_values(choice.left_weight, choice.left_amount, offer);
        set_best(team, best, offer), has_won = true;
    }
    return has_won;
}

// List `value_at` each of `count` places where `mark_at` sends a category against the missing
// values. Returns how many there are.
template <class Team, class MarkAt, class ValueAt>
__device__ int list_against(Team team, const Offer& offer, int count, Span<double> listed,
                            MarkAt mark_at, ValueAt value_at) {
    i64 n_listed = 0;
#pragma unroll 1
    for (int first = 0; first < count; first += team.size()) {
        const int i = first + team.rank();
        const bool is_listed = i < count && mark_at(i) == (offer.missing_left ? RIGHT : LEFT);
        const i64 number = team.scan(is_listed, n_listed);
        if (is_listed) listed[number - 1] = value_at(i);
    }
    return n_listed;
}

__device__ Span<double> listed_of(const Search& search, const Node& node) {
    return search.listed.part(node.start, node.n_rows);
}

// For an offer that bins made. Returns its `n_levels`.
__device__ int list_bins_against(const Fit& fit, const Search& search, const Node& node,
                                 const Offer& offer, Span<unsigned char> level_marks) {
    const Binning& binning = fit.bins.binnings[offer.column];
    if (offer.merit < 0 || !binning.is_categorical) return 0;
    return list_against(
        Warp(), offer, binning.n_bins, listed_of(search, node),
        [&](int i) { return level_marks[i]; },
        [&](int i) { return fit.bins.edges[binning.offset + i]; });
}
