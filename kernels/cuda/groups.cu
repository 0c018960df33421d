// One column of one node as an ordered row of groups, the last of which is the missing values.
// A source has `count` groups besides that one, and fills in the sums of any plane.

template <class Team>
__device__ void clear_sums(Team team, Span<i64> sums, int count) {
    for_each(team, count + 1, [&](int i) { sums[i] = 0; });
    team.sync();
}

// Whole weights sum to 31 bits, so nothing waits to learn of a carry.
__device__ void add_word(const Rule& rule, const Plane& plane, i64& sum, i64 word) {
    if (plane.word == AMOUNT || rule.has_fractions)
        add_to_cell(sum, word);
    else
        atomicAdd(reinterpret_cast<unsigned*>(&sum), (unsigned)word);
}

// Bins, from a stored histogram.
struct StoredSource {
    int count;
    Span<i64> cells;  // from the column's first bin in the first plane
    i64 plane_size;

    __device__ void fill(Warp warp, const Fit&, const Node&, const Plane& plane,
                         Span<i64> sums) const {
        const Span<i64> own = cells.part(plane.slot * plane_size, count + 1);
#pragma unroll 1
        for (int first = warp.rank(); first <= count; first += 9 * WARP) {
            i64 found[9];
#pragma unroll
            for (int k = 0; k < 9; ++k) found[k] = own[least(first + k * WARP, count)];
#pragma unroll
            for (int k = 0; k < 9; ++k)
                if (first + k * WARP <= count) sums[first + k * WARP] = found[k];
        }
    }
};

// Bins, from the node's entries.
struct BinSource {
    int count;
    Codes codes;

    __device__ void fill(Warp warp, const Fit& fit, const Node& node, const Plane& plane,
                         Span<i64> sums) const {
        constexpr int BATCH = 4;
        clear_sums(warp, sums, count);
        for (int first = plane.start + warp.rank(); first < plane.stop; first += BATCH * WARP) {
            int found[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; ++k)
                found[k] =
                    codes(row_of(fit.entries, node, least(first + k * WARP, plane.stop - 1)));
#pragma unroll
            for (int k = 0; k < BATCH; ++k) {
                if (first + k * WARP >= plane.stop) break;
                add_word(fit.rule, plane, sums[found[k]],
                         entry_word(fit, node, plane.word, first + k * WARP));
            }
        }
    }
};

// Entries in the order of their values, each with its group.
struct ItemSource {
    int count;
    Span<int> places, groups;
    Span<i64> outside;  // if the items are a window: (planes, 3), as `Search.outside`

    template <class Team>
    __device__ void fill(Team team, const Fit& fit, const Node& node, const Plane& plane,
                         Span<i64> sums) const {
        clear_sums(team, sums, count);
        if (outside.size && team.rank() == 0) {
            sums[0] = outside[3 * plane.slot + LEFT];
            sums[count - 1] = outside[3 * plane.slot + RIGHT];
            sums[count] = outside[3 * plane.slot + MISSING];
        }
        constexpr int BATCH = 4;
        const int n = places.size;
#pragma unroll 1
        for (int first = team.rank(); first < n; first += BATCH * team.size()) {
            int found[BATCH], own[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; ++k) {
                const int i = least(first + k * team.size(), n - 1);
                found[k] = places[i], own[k] = groups[i];
            }
#pragma unroll
            for (int k = 0; k < BATCH; ++k)
                if (first + k * team.size() < n && plane.start <= found[k] && found[k] < plane.stop)
                    add_word(fit.rule, plane, sums[own[k]],
                             entry_word(fit, node, plane.word, found[k]));
        }
    }
};

// A node that is being searched.
struct Visit {
    const Fit& fit;
    const Node& node;
    Span<Plane> planes;
    const double& scatter;  // as in `State`
};

// A team at work on one column.
template <class Team, class Source>
struct Scanner : Visit {
    Team team;
    const Work& work;
    const Source& source;

    // Call `visit(plane)` with each plane's sums in `work.sums`.
    template <class Function>
    __device__ void for_sums(Function visit) const {
        for (int p = 0; p < planes.size; ++p) {
            const Plane plane = planes[p];
            team.sync();
            source.fill(team, fit, node, plane, work.sums);
            team.sync();
            visit(plane);
        }
        team.sync();
    }

    __device__ i64 total() const {
        i64 own = 0;
#pragma unroll 1
        for (int i = team.rank(); i <= source.count; i += team.size()) own += work.sums[i];
        return team.reduce(own, Add());
    }

    // Add a plane to each cut, and return its total. Cut `i` has `sum_at(0)` to `sum_at(i)` on its
    // left, and `sum_at(n_cuts)` too if `is_last_left`. Each thread takes an odd run of cuts, so
    // that one scan serves and no two threads meet in a bank.
    template <class SumAt>
    __device__ i64 add_in_order(const Plane& plane, int sign, int n_cuts, bool is_last_left,
                                SumAt sum_at) const {
        const int run = (n_cuts + team.size() - 1) / team.size() | 1;
        const int first = least(team.rank() * run, n_cuts), last = least(first + run, n_cuts);
        i64 own = 0, total = sum_at(n_cuts);
        const i64 skipped = is_last_left ? 0 : total;
        for (int i = first; i < last; ++i) own += sum_at(i);
        i64 left = team.scan(own, total) - own - skipped;
#pragma unroll 1
        for (int i = first; i < last; ++i)
            add_plane(fit.rule, work, plane, sign, i, left += sum_at(i), total);
        return total;
    }
};

// Give the offer the gain, the side of missing values and the values of the best cut, and return
// its place. Afterwards `work.left_weight` rises at each occupied group, from `carried`.
template <class Team, class Source>
__device__ int scan_in_order(const Scanner<Team, Source>& scanner, Offer& offer, i64& carried) {
    const int count = scanner.source.count, sign = sign_of(scanner.fit, offer.column);
    int place = 0;
    offer.gain = NO_GAIN;
#pragma unroll 1
    for (int side = 0; side < 2; ++side) {
        Totals totals;
        i64 missing_weight = 0;
        scanner.for_sums([&](const Plane& plane) {
            const auto sum_at = [&](int i) {
                return scanner.work.sums[i];
            };
            if (plane.word == WEIGHT) missing_weight += sum_at(count);
            totals.add(scanner.fit.rule, plane,
                       scanner.add_in_order(plane, sign, count, side, sum_at));
        });
        carried = side * missing_weight;
        const Judge judge(scanner.fit, scanner.node, totals);
        const Choice choice = best_cut(scanner.team, judge, scanner.work, sign, count, carried);
        const double gain = judge.gain(choice.score);
        if (gain > offer.gain || (gain == offer.gain && choice.place < place)) {
            offer.gain = gain, place = choice.place;
            offer.missing_left =
                missing_weight ? side : choice.left_weight > totals.weight - choice.left_weight;
            judge.set_values(choice.left_weight, choice.left_amount, offer);
        }
        if (missing_weight == 0) break;
    }
    return place;
}

// Whether an offer displaces another.
template <class Bid>
__device__ bool is_better(const Bid& offer, const Bid& other) {
    if (offer.merit < 0 || other.merit < 0) return offer.merit >= 0;
    if (offer.lateness != other.lateness) return offer.lateness < other.lateness;
    return offer.merit > other.merit ||
           (offer.merit == other.merit && offer.precedence < other.precedence);
}

// The lane with the best of a warp's offers, or -1. Of equal ones, the lowest `rank` wins.
template <class Bid>
__device__ int leading_lane(const Bid& bid, int rank = 0) {
    const Warp warp;
    const int lateness = warp.reduce(bid.merit < 0 ? MOST_INT : bid.lateness, Least());
    if (lateness == MOST_INT) return -1;
    const bool is_early = bid.merit >= 0 && bid.lateness == lateness;
    const bool is_best =
        warp.reduce(is_early ? bid.merit : NO_GAIN, Most()) == bid.merit && is_early;
    const i64 order = ((i64)bid.precedence << 16 | rank) * WARP + warp.rank();
    return warp.reduce(is_best ? order : MISSING_KEY, Least()) % WARP;
}

// A team's best offer lies in memory that it shares, which spares each member twenty registers.
template <class Team, class Bid>
__device__ void set_best(Team team, Bid& best, const Bid& offer) {
    team.sync();
    if (team.rank() == 0) best = offer;
    team.sync();
}

__device__ Offer no_offer() { return {NO_GAIN, NO_GAIN, 0, not_a_number()}; }

__device__ Offer offer_of(const Rule& rule, int turn, int column) {
    Offer offer = no_offer();
    offer.column = column, offer.precedence = rule.ties_by_turn ? turn : column;
    offer.lateness = most<int>(turn + 1 - rule.max_features, 0);
    return offer;
}

__device__ Offer offer_at(const Fit& fit, const Node& node, int turn) {
    return offer_of(fit.rule, turn, draw_column(fit, node, turn));
}
