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
    scanner.for_sums([&](const Plane& plane, i64 total) {
        levels.totals.add(scanner.fit.rule, plane, total);
        levels.n_classes += plane.word == WEIGHT;
        for (int i = team.rank(); i < n_groups; i += team.size()) {
            if (plane.word == WEIGHT)
                work.left_weight[i] = work.sums[i] + (plane.start ? work.left_weight[i] : 0);
            if (plane.slot == slot) work.right_terms[i] = work.sums[i];
        }
    });
    i64 count = 0;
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
    scanner.for_sums([&](const Plane& plane, i64 total) {
        const bool follows = total < limit || (total == limit && plane.slot > previous);
        if (plane.word == WEIGHT && follows && total > weight) slot = plane.slot, weight = total;
    });
}

// Sort the levels by plane `slot`'s share of their weight, then by code, and try each prefix.
template <class Team, class Source>
__device__ Choice scan_ordered_levels(const Scanner<Team, Source>& scanner, int slot) {
    const Team team = scanner.team;
    const Work& work = scanner.work;
    const Levels levels = list_levels(scanner, slot);
    const Span<i64> keys = work.left_amount();
    for (int level = team.rank(); level < levels.count; level += team.size()) {
        const int group = work.level_order[level] = work.level_groups[level];
        keys[level] = ordered_key(work.right_terms[group] / work.left_weight[group]);
    }
    sort_pairs(team, keys, work.level_order, levels.count);
    scanner.for_sums([&](const Plane& plane, i64 total) {
        scanner.add_in_order(plane, total, levels.count - 1, 0,
                             [&](int i) { return work.sums[work.level_order[i]]; });
    });
    return best_cut(team, scanner.fit, scanner.node, work, levels.totals, levels.count - 1, 0);
}

__device__ int subset_at(int place) { return (place + 1) ^ ((place + 1) >> 1); }

// Try every subset in Gray-code order, as many at a time as the arrays hold.
template <class Team, class Source>
__device__ Choice scan_subsets(const Scanner<Team, Source>& scanner, const Levels& levels) {
    const Team team = scanner.team;
    const Work& work = scanner.work;
    const int n_subsets = (1 << (levels.count - 1)) - 1;
    Choice best;
    for (int first = 0; first < n_subsets; first += work.sums.size) {
        const int n_cuts = least<int>(work.sums.size, n_subsets - first);
        scanner.for_sums([&](const Plane& plane, i64 total) {
            for (int i = team.rank(); i < n_cuts; i += team.size()) {
                i64 left = 0;
                for (int level = 0; level < levels.count; ++level)
                    if ((subset_at(first + i) >> level) & 1)
                        left += work.sums[work.level_groups[level]];
                add_plane(scanner.fit.rule, work, plane, i, left, total);
            }
        });
        Choice choice = best_cut(team, scanner.fit, scanner.node, work, levels.totals, n_cuts, 0);
        choice.place += first;
        if (choice.score > best.score) best = choice;
    }
    return best;
}

// Offer the column's best subset. If it displaces `best`, write each occupied group's mark.
template <class Team, class Source>
__device__ bool search_categories(const Scanner<Team, Source>& scanner, const State& state,
                                  Offer offer, Offer& best, Span<unsigned char> level_marks) {
    const Team team = scanner.team;
    const Work& work = scanner.work;
    const Rule& rule = scanner.fit.rule;
    const Node& node = scanner.node;
    const Levels levels = list_levels(scanner, -1);
    if (levels.count < 2) return false;
    double chance = 0, bar = NO_GAIN;
    if (scanner.fit.bins.binnings[offer.column].n_bins > CHANCE_LEVELS) {
        if (levels.count == node.n_rows) return false;
        const double impurity = rule.n_classes
                                    ? levels.totals.class_impurity(rule)
                                    : moments(rule, state, node.target_exponent).variance *
                                          power_of_two(2 * rule.target_bits) * levels.totals.weight;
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
    for (int attempt = 0; attempt < n_tries; ++attempt) {
        if (has_many && !every_subset) next_heaviest(scanner, slot, slot_weight);
        const Choice choice =
            every_subset ? scan_subsets(scanner, levels) : scan_ordered_levels(scanner, slot);
        offer.gain = choice.gain(rule, levels.totals), offer.merit = offer.gain - chance;
        if (!(offer.merit > bar && is_better(offer, best))) continue;
        for (int i = team.rank(); i < levels.count; i += team.size()) {
            const bool is_left =
                every_subset ? (subset_at(choice.place) >> i) & 1 : i <= choice.place;
            level_marks[every_subset ? work.level_groups[i] : work.level_order[i]] =
                is_left ? LEFT : RIGHT;
        }
        team.sync();
        offer.missing_left =
            has_missing ? level_marks[scanner.source.count] == LEFT : choice.is_left_heavier;
        best = offer, has_won = true;
    }
    return has_won;
}
