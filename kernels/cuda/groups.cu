// One column of one node as an ordered row of groups, the last of which is the missing values.
// A source has `count` groups besides that one, and adds any plane of them into zeroed sums.

// Bins, from a stored histogram if there is one and otherwise from the node's entries.
struct BinSource {
    int count, column;
    Span<i64> stored;  // from the column's first bin in the first plane
    i64 plane_size;

    template <class Team>
    __device__ void add(Team team, const Fit& fit, const Node& node, const Plane& plane,
                        Span<i64> sums) const {
        if (stored.size) {
            for (int i = team.rank(); i <= count; i += team.size())
                sums[i] = stored[plane.slot * plane_size + i];
            return;
        }
        for (int i = plane.start + team.rank(); i < plane.stop; i += team.size()) {
            const int code = read_code(fit.bins, row_of(fit.entries, node, i), column);
            add_to_cell(sums[code], entry_word(fit, node, plane.word, i));
        }
    }
};

// Entries in the order of their values, each with its group.
struct ItemSource {
    int count;
    Span<int> places, groups;
    Span<i64> outside;  // if the items are a window: (planes, 3), as `Search.outside`

    template <class Team>
    __device__ void add(Team team, const Fit& fit, const Node& node, const Plane& plane,
                        Span<i64> sums) const {
        if (outside.size && team.rank() == 0) {
            sums[0] = outside[3 * plane.slot + LEFT];
            sums[count - 1] = outside[3 * plane.slot + RIGHT];
            sums[count] = outside[3 * plane.slot + MISSING];
        }
        for (int i = team.rank(); i < places.size; i += team.size())
            if (plane.start <= places[i] && places[i] < plane.stop)
                add_to_cell(sums[groups[i]], entry_word(fit, node, plane.word, places[i]));
    }
};

// A team at work on one column.
template <class Team, class Source>
struct Scanner {
    Team team;
    const Fit& fit;
    const Node& node;
    const Work& work;
    const Source& source;

    // Call `visit(plane, total)` with each plane's sums in `work.sums`.
    template <class Visit>
    __device__ void for_sums(Visit visit) const {
        for_planes(fit, node, 0, node.n_rows, [&](const Plane& plane) {
            team.sync();
            for (int i = team.rank(); i <= source.count; i += team.size()) work.sums[i] = 0;
            team.sync();
            source.add(team, fit, node, plane, work.sums);
            team.sync();
            i64 total = 0;
            for (int i = team.rank(); i <= source.count; i += team.size()) total += work.sums[i];
            visit(plane, team.reduce(total, Add()));
        });
        team.sync();
    }

    // Add a plane to each cut, where cut `i` has `sum_at(0)` to `sum_at(i)` and `carry` on its
    // left.
    template <class SumAt>
    __device__ void add_in_order(const Plane& plane, i64 total, int n_cuts, i64 carry,
                                 SumAt sum_at) const {
        for (int first = 0; first < n_cuts; first += team.size()) {
            const int i = first + team.rank();
            const i64 left = team.scan(i < n_cuts ? sum_at(i) : 0, carry);
            if (i < n_cuts) add_plane(fit.rule, work, plane, i, left, total);
        }
    }
};

struct Found {
    double gain;
    int place;
    bool missing_left;
};

// Afterwards `work.left_weight` rises at each occupied group, from `carried`.
template <class Team, class Source>
__device__ Found scan_in_order(const Scanner<Team, Source>& scanner, i64& carried) {
    const Rule& rule = scanner.fit.rule;
    const int count = scanner.source.count;
    Found best = {NO_GAIN, 0, false};
    for (int side = 0; side < 2; ++side) {
        Totals totals;
        i64 missing_weight = 0;
        scanner.for_sums([&](const Plane& plane, i64 total) {
            const i64 missing = scanner.work.sums[count];
            if (plane.word == WEIGHT) missing_weight += missing;
            totals.add(rule, plane, total);
            scanner.add_in_order(plane, total, count, side * missing,
                                 [&](int i) { return scanner.work.sums[i]; });
        });
        carried = side * missing_weight;
        const Choice choice =
            best_cut(scanner.team, scanner.fit, scanner.node, scanner.work, totals, count, carried);
        const double gain = choice.gain(rule, totals);
        if (missing_weight == 0) return {gain, choice.place, choice.is_left_heavier};
        if (gain > best.gain || (gain == best.gain && choice.place < best.place))
            best = {gain, choice.place, side == 1};
    }
    return best;
}

// Whether an offer displaces another.
__device__ bool is_better(const Offer& offer, const Offer& other) {
    if (offer.merit < 0 || other.merit < 0) return offer.merit >= 0;
    if (offer.lateness != other.lateness) return offer.lateness < other.lateness;
    return offer.merit > other.merit ||
           (offer.merit == other.merit && offer.precedence < other.precedence);
}

__device__ Offer no_offer() { return {NO_GAIN, NO_GAIN, 0, not_a_number()}; }

__device__ Offer offer_at(const Fit& fit, const Node& node, int turn) {
    Offer offer = no_offer();
    offer.column = draw_column(fit, node, turn);
    offer.precedence = fit.rule.ties_by_turn ? turn : offer.column;
    offer.lateness = most<int>(turn + 1 - fit.rule.max_features, 0);
    return offer;
}
