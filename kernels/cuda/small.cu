// Search and split a node of at most 32 entries in one warp, where no column is categorical.
// A lane scores the cut just above one entry by comparing it with all the others, so nothing is
// sorted. The warp takes as many columns at a time as it has lanes for.

// The best cut that a lane has seen.
struct Bid {
    double merit = NO_GAIN;
    int lateness = 0, precedence = 0;
    int order = 0;  // twice the entries at or below it, and 1 if missing values go left
    int column = 0, missing_left = 0, is_raw = 0;
    i64 key = 0, left_weight = 0, left_amount = 0;

    template <class T>
    static __device__ T get(T field, int lane) {
        return __shfl_sync(ALL_LANES, field, lane);
    }
    __device__ Bid of_lane(int lane) const {
        Bid bid = {get(merit, lane)};
        bid.column = get(column, lane), bid.missing_left = get(missing_left, lane);
        bid.is_raw = get(is_raw, lane), bid.key = get(key, lane);
        bid.left_weight = get(left_weight, lane), bid.left_amount = get(left_amount, lane);
        return bid;
    }
};

// By entry. Its amount is its class's whole weight, if it is the last of a class.
struct alignas(16) Words {
    i64 weight, amount;
};

struct Comparer {
    const Judge& judge;
    Span<Words> words;
    int width;  // a power of two: the lanes of one column

    __device__ int own() const { return Warp().rank() & (width - 1); }
    __device__ unsigned ballot(bool flag) const {
        return __ballot_sync(ALL_LANES, flag) >> (Warp().rank() - own()) &
               ~0u >> (WARP - words.size);
    }

    // `bid` has the column and this lane's key. The column's best cut goes to one of its lanes.
    __device__ void compare(Bid bid, bool is_idle, Bid& best) const {
        const Warp warp;
        const Rule& rule = judge.fit.rule;
        const int sign = sign_of(judge.fit, bid.column);
        const unsigned missing = ballot(bid.key == MISSING_KEY);
        unsigned below = 0;
        for (int j = 0; j < words.size; ++j)
            below |= (unsigned)(__shfl_sync(ALL_LANES, bid.key, warp.rank() - own() + j) <= bid.key)
                     << j;
        const int n_sides = __ballot_sync(ALL_LANES, missing) ? 2 : 1;
        for (int side = 0; side < n_sides; ++side) {
            const unsigned left = side ? below | missing : below;
            Sides sides = {0, 0, 0, 0, __popc(left)};
            i64 weight = 0;
            for (int j = 0; j < words.size; ++j) {
                const Words entry = words[j];
                if (left >> j & 1) weight += entry.weight, sides.amount += entry.amount;
                if (!rule.n_classes || !entry.amount) continue;
                sides.left_terms = with_class(rule.criterion, sides.left_terms, weight);
                sides.right_terms =
                    with_class(rule.criterion, sides.right_terms, entry.amount - weight);
                sides.weight += sides.amount = weight, weight = 0;
            }
            sides.weight += weight;
            const bool is_cut = !is_idle && bid.key != MISSING_KEY;
            const double score = is_cut ? judge.score(sides, sign) : -infinite();
            const bool is_highest = warp.reduce(score, Most(), width) == score;
            bid.order = 2 * __popc(below) + side;
            if (warp.reduce(is_highest ? bid.order : MOST_INT, Least(), width) != bid.order)
                continue;
            bid.merit = is_highest ? judge.gain(score) : NO_GAIN;
            bid.missing_left = missing ? side : sides.weight > judge.totals.weight - sides.weight;
            bid.left_weight = sides.weight, bid.left_amount = sides.amount;
            const bool is_tied = bid.merit == best.merit && bid.precedence == best.precedence;
            if (is_tied ? bid.order < best.order : is_better(bid, best)) best = bid;
        }
    }
};

__device__ Totals stage_words(const Fit& fit, const Node& node, Span<Words> words) {
    const Warp warp;
    const int n = node.n_rows, i = least(warp.rank(), n - 1);
    const int label = label_of(fit.entries, node, i);
    const unsigned changes = __ballot_sync(ALL_LANES, __shfl_up_sync(ALL_LANES, label, 1) != label);
    const unsigned ends = changes >> 1 | 1u << (n - 1);
    const Words own = {entry_word(fit, node, WEIGHT, i),
                       fit.rule.n_classes ? 0 : entry_word(fit, node, AMOUNT, i)};
    Totals totals;
    i64 weight = 0, class_total = 0;
    for (int j = 0; j < n; ++j) {
        weight += __shfl_sync(ALL_LANES, own.weight, j);
        if (!(ends >> j & 1)) continue;
        totals.add(fit.rule, {0, 0, WEIGHT, j == n - 1}, weight);
        class_total = j == i ? weight : class_total, weight = 0;
    }
    if (!fit.rule.n_classes) totals.amount = warp.reduce(warp.rank() < n ? own.amount : 0, Add());
    if (warp.rank() < n) words[i] = {own.weight, fit.rule.n_classes ? class_total : own.amount};
    warp.sync();
    return totals;
}

// Returns the node's best cut, in every lane.
__device__ Bid search_small(const Comparer& comparer, int row) {
    const Fit& fit = comparer.judge.fit;
    const Node& node = comparer.judge.node;
    const int lane = Warp().rank(), n_abreast = WARP / comparer.width,
              n_turns = fit.rule.n_tree_columns;
    Bid best;
    Offer drawn;
    for (int first = 0; first < n_turns; first += n_abreast) {
        if (first >= fit.rule.max_features && __ballot_sync(ALL_LANES, best.merit >= 0)) break;
        if (first % WARP == 0) drawn = offer_at(fit, node, least(first + lane, n_turns - 1));
        const int turn = first + lane / comparer.width;
        const auto get = [&](int field) {
            return __shfl_sync(ALL_LANES, field, turn % WARP);
        };
        Bid bid = {NO_GAIN, get(drawn.lateness), get(drawn.precedence), 0, get(drawn.column)};
        const Binning& binning = fit.bins.binnings[bid.column];
        const int code = Codes(fit.bins, bid.column)(row);
        const bool is_present = code != binning.n_bins;
        const unsigned alike =
            __match_any_sync(ALL_LANES, (unsigned)code * WARP + lane / comparer.width);
        const unsigned firsts = comparer.ballot(__ffs(alike) == lane + 1);
        const int n_occupied = __popc(firsts & comparer.ballot(is_present));
        bid.is_raw = !binning.is_discrete && n_occupied <= fit.rule.raw_bins;
        const bool is_idle = turn >= n_turns || (firsts == 1 && !bid.is_raw);
        if (!__ballot_sync(ALL_LANES, !is_idle)) continue;
        bid.key = bid.is_raw   ? value_key(fit.bins, bid.column, row, code, true)
                  : is_present ? code
                               : MISSING_KEY;
        comparer.compare(bid, is_idle, best);
    }
    const int leader = leading_lane(best, best.order);
    return leader < 0 ? Bid() : best.of_lane(leader);
}

// Refine the best cut, and make it an offer. Returns the mark of this lane's entry.
__device__ int refine_small(const Comparer& comparer, int row, Bid best, Offer& offer) {
    const Warp warp;
    const Fit& fit = comparer.judge.fit;
    const Binning& binning = fit.bins.binnings[best.column];
    const int code = Codes(fit.bins, best.column)(row), width = comparer.width;
    i64 key = best.is_raw ? value_key(fit.bins, best.column, row, code, true) : code;
    bool is_left = key <= best.key;
    offer.column = best.column, offer.merit = best.merit, offer.is_raw = best.is_raw;
    offer.low_bin = warp.reduce(is_left ? code : 0, Most(), width);
    offer.high_bin = warp.reduce(is_left ? binning.n_bins : code, Least(), width);
    if (offer.high_bin < binning.n_bins) {
        const bool is_inside =
            fit.rule.refines && (code == offer.low_bin || code == offer.high_bin);
        if (!best.is_raw) key = value_key(fit.bins, best.column, row, code, is_inside);
        // With one entry in each of its bins, the window holds no other cut.
        if (__popc(comparer.ballot(is_inside)) > 2 && !best.is_raw && !binning.is_discrete) {
            Bid refined;
            best.key = key;
            comparer.compare(best, false, refined);
            best = refined.of_lane(leading_lane(refined, refined.order));
            is_left = key <= best.key;
        }
        offer.low = key_value(warp.reduce(is_left ? key : -MISSING_KEY, Most(), width));
        offer.high = key_value(warp.reduce(is_left ? MISSING_KEY : key, Least(), width));
    }
    offer.gain = best.merit, offer.missing_left = best.missing_left;
    comparer.judge.set_values(best.left_weight, best.left_amount, offer);
    return code == binning.n_bins ? MISSING : is_left ? LEFT : RIGHT;
}

// A warp for each node.
extern "C" __global__ void __launch_bounds__(SEARCH_WARPS* WARP, 3) grow_small(ROUND_ARGUMENTS) {
    __shared__ Words memory[SEARCH_WARPS][WARP];
    if (warp_number() >= round.n_small) return;
    const int index = frontier.small[warp_number()], lane = Warp().rank();
    Node node = table.nodes[index];
    const int n = node.n_rows;
    Offer offer = no_offer();
    i64 counts = 0;
    double scatter;
    if (open_own_node(Warp(), fit, search, node, scatter)) {
        const Span<Words> words = Span<Words>{memory[threadIdx.x / WARP], WARP}.part(0, n);
        const Judge judge(fit, node, stage_words(fit, node, words));
        const Comparer comparer = {judge, words, 1 << bit_length(n - 1)};
        const int row = row_of(fit.entries, node, least(comparer.own(), n - 1));
        const Bid best = search_small(comparer, row);
        if (best.merit >= 0) {
            const int mark = refine_small(comparer, row, best, offer);
            if (lane < n) fit.entries.marks[node.start + lane] = mark;
            counts = (i64)__popc(comparer.ballot(mark == MISSING)) << 32 |
                     __popc(comparer.ballot(mark == RIGHT));
        }
    }
    record_node(fit, table, search, round, index, round.n_large + round.n_middle + warp_number(),
                offer, counts, node);
    if (node.column >= 0) partition_entries(fit.entries, node, {0, n, n}, 0);
}
