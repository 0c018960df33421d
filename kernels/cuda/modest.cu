// Search and split a node whose entries fit in shared memory, where no column is categorical.
// A warp lines them up by one column, and each lane scores the cut just above one of them.

// What the warps of a block share. An entry's amount is its class's number within the node.
struct Roll {
    Span<Words> words;
    Span<int> rows;
    Span<i64> class_weights;
};

// The block fills the roll, and shortens `class_weights` to the classes that the node has.
__device__ Totals call_roll(Block block, const Fit& fit, const Node& node, Roll& roll) {
    const Rule& rule = fit.rule;
    const int n = node.n_rows;
    clear_sums(block, roll.class_weights, roll.class_weights.size - 1);
    Totals totals;
    i64 n_classes = 0;
    for (int first = 0; first < n; first += block.size()) {
        const int i = least(first + block.rank(), n - 1);
        const bool is_own = first + block.rank() < n;
        Words own = {entry_word(fit, node, WEIGHT, i)};
        if (rule.n_classes) {
            const int before = label_of(fit.entries, node, most(i - 1, 0));
            const bool opens = is_own && (i == 0 || label_of(fit.entries, node, i) != before);
            own.amount = block.scan(opens, n_classes) - 1;
        } else {
            own.amount = entry_word(fit, node, AMOUNT, i);
        }
        if (!is_own) continue;
        roll.words[i] = own, roll.rows[i] = row_of(fit.entries, node, i);
        totals.weight += own.weight, totals.amount += own.amount;
        if (rule.n_classes) add_to_cell(roll.class_weights[own.amount], own.weight);
    }
    block.sync();
    roll.class_weights.size = n_classes;
    if (!rule.n_classes)
        return {block.reduce(totals.weight, Add()), block.reduce(totals.amount, Add())};
    totals = {};
#pragma unroll 1
    for (int c = 0; c < n_classes; ++c)
        totals.add(rule, {0, 0, WEIGHT, c == n_classes - 1}, roll.class_weights[c]);
    return totals;
}

// One warp's entries, in the order of one column.
struct Line {
    const Judge& judge;
    const Roll& roll;
    Span<i64> keys;    // rising; missing values last
    Span<int> places;  // in the roll
    Span<int> bin_starts;
    Span<i64> carried;  // by class: the weight that a scan has passed
    int n_present;

    // Put each entry's code in `places`. Returns whether the column can tell any apart.
    __device__ bool read_codes(int column) const {
        constexpr int BATCH = 4;
        const Bins& bins = judge.fit.bins;
        const Codes codes(bins, column);
        const int n = places.size, first_code = codes(roll.rows[0]);
        int differences = 0;
#pragma unroll 1
        for (int first = Warp().rank(); first < n; first += BATCH * WARP) {
            int found[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; ++k)
                found[k] = codes(roll.rows[least(first + k * WARP, n - 1)]);
#pragma unroll
            for (int k = 0; k < BATCH; ++k) {
                differences |= found[k] ^ first_code;
                if (first + k * WARP < n) places[first + k * WARP] = found[k];
            }
        }
        const Binning& binning = bins.binnings[column];
        return __ballot_sync(ALL_LANES, differences != 0) ||
               (!binning.is_discrete && is_range(bins, binning, first_code));
    }

    // Sort `keys` made of each entry's code above its place: by counting, if the bins are few.
    __device__ void sort_codes(int n_bins) const {
        const Warp warp;
        const int n = places.size, run = n_bins / WARP + 1 | 1, first = warp.rank() * run;
        if (n_bins > NARROW_BINS) {
            for_each(warp, n, [&](int i) { keys[i] = (i64)places[i] << 32 | i; });
            return sort_pairs(warp, keys, places, n);
        }
        for_each(Solo(), run, [&](int i) { bin_starts[first + i] = 0; });
        warp.sync();
        for_each(warp, n, [&](int i) { atomicAdd(&bin_starts[places[i]], 1); });
        warp.sync();
        int own = 0;
        for_each(Solo(), run, [&](int i) { own += bin_starts[first + i]; });
        int start = warp.running_sum(own) - own;
        for_each(Solo(), run, [&](int i) {
            own = bin_starts[first + i], bin_starts[first + i] = start, start += own;
        });
        warp.sync();
        for_each(warp, n, [&](int i) {
            keys[atomicAdd(&bin_starts[places[i]], 1)] = (i64)places[i] << 32 | i;
        });
        warp.sync();
    }

    // After `read_codes`. The keys are codes, or raw values where few bins are occupied.
    __device__ void line_up(Bid& bid) {
        const Warp warp;
        const Fit& fit = judge.fit;
        const Binning& binning = fit.bins.binnings[bid.column];
        const int n_bins = binning.n_bins;
        sort_codes(n_bins);
        int counts = 0;  // of occupied bins, and below them of entries that have a value
        for_each(warp, places.size, [&](int i) {
            const int code = keys[i] >> 32;
            if (code != n_bins) counts += 1 + ((i == 0 || keys[i - 1] >> 32 != code) << 16);
        });
        counts = warp.reduce(counts, Add()), n_present = counts & 0xffff;
        bid.is_raw = !binning.is_discrete && counts >> 16 <= fit.rule.raw_bins;
        warp.sync();
        for_each(warp, places.size, [&](int i) { places[i] = (int)keys[i], keys[i] >>= 32; });
        warp.sync();
        if (bid.is_raw) read_values(bid.column, 0, n_present);
    }

    // Turn codes into the keys of their edges but, from `start` to `stop`, of sorted raw values.
    __device__ void read_values(int column, int start, int stop) const {
        const Warp warp;
        for_each(warp, places.size, [&](int i) {
            keys[i] = value_key(judge.fit.bins, column, roll.rows[places[i]], keys[i],
                                start <= i && i < stop);
        });
        sort_pairs(warp, keys.part(start, stop - start), places.part(start, stop - start),
                   stop - start);
    }

    // Add each class to the cuts above 32 entries. Whole weights share a word, two classes to it.
    __device__ void add_classes(const Words& own, Sides& sides) const {
        const Rule& rule = judge.fit.rule;
        const int shift = !rule.has_fractions, number = own.amount;
        i64 sums = 0;
#pragma unroll 1
        for (int c = 0; c < (int)roll.class_weights.size; ++c, sums >>= 32) {
            if (!(c & shift))
                sums = Warp().running_sum(
                    number >> shift == c >> shift ? own.weight << 32 * (number & shift) : 0);
            const i64 left = carried[c] + (shift ? (unsigned)sums : sums);
            sides.left_terms = with_class(rule.criterion, sides.left_terms, left);
            sides.right_terms =
                with_class(rule.criterion, sides.right_terms, roll.class_weights[c] - left);
            sides.weight += sides.amount = left;
        }
    }

    // The first best cut, if the last `n_ahead` entries go left too. Its place counts the others.
    __device__ Choice best_cut(int sign, int n_ahead) const {
        const Warp warp;
        const int n = places.size;
        clear_sums(warp, carried, roll.class_weights.size - 1);
        Choice best;
        Words passed = {};
#pragma unroll 1
        for (int first = 0; first < n - 1; first += WARP) {
            const int count = least(first + warp.rank() + 1, n);
            const int i = count - 1 - n_ahead + (count > n_ahead ? 0 : n);
            const bool is_cut = count < n && i + 1 < n && keys[i] != keys[i + 1];
            const Words own = count < n ? roll.words[places[i]] : Words{};
            const bool has_cuts = __ballot_sync(ALL_LANES, is_cut);
            Sides sides = {0, 0, 0, 0, count};
            if (judge.fit.rule.n_classes) {
                if (has_cuts) add_classes(own, sides);
                warp.sync();
                if (own.weight) add_to_cell(carried[own.amount], own.weight);
                warp.sync();
            } else {
                sides.weight = warp.scan(own.weight, passed.weight);
                sides.amount = warp.scan(own.amount, passed.amount);
            }
            const double score = is_cut ? judge.score(sides, sign) : -infinite();
            if (score > best.score) best = {score, i + 1, sides.weight, sides.amount};
        }
        const double score = warp.reduce(best.score, Most());
        const int place = warp.reduce(best.score == score ? best.place : MOST_INT, Least());
        const int lane = (place - 1 + n_ahead) & (WARP - 1);
        return {score, place, Bid::get(best.left_weight, lane), Bid::get(best.left_amount, lane)};
    }

    // Give the bid the best cut, with missing values on either side.
    __device__ void search(Bid& bid) const {
        const int n_missing = places.size - n_present;
        bid.merit = NO_GAIN;
#pragma unroll 1
        for (int side = 0; side <= (n_missing > 0); ++side) {
            const Choice choice = best_cut(sign_of(judge.fit, bid.column), side * n_missing);
            const double gain = judge.gain(choice.score);
            if (gain < bid.merit || (gain == bid.merit && 2 * choice.place >= bid.order)) continue;
            bid.merit = gain, bid.order = 2 * choice.place + side;
            bid.left_weight = choice.left_weight, bid.left_amount = choice.left_amount;
            bid.missing_left =
                n_missing ? side : choice.left_weight > judge.totals.weight - choice.left_weight;
        }
    }
};

// A warp searches its share of the turns, and leaves its best bid in `best`.
__device__ void search_modest(Line& line, Bid& best) {
    const Warp warp;
    const Fit& fit = line.judge.fit;
    const int n_warps = blockDim.x / WARP, n_turns = fit.rule.n_tree_columns;
    set_best(warp, best, Bid());
    int drawn = 0;
    for (int turn = threadIdx.x / WARP, count = 0; turn < n_turns; turn += n_warps, ++count) {
        if (turn >= fit.rule.max_features && best.merit >= 0) break;
        if (count % WARP == 0)
            drawn =
                draw_column(fit, line.judge.node, least(turn + warp.rank() * n_warps, n_turns - 1));
        const Offer offer = offer_of(fit.rule, turn, Bid::get(drawn, count % WARP));
        Bid bid = {NO_GAIN, offer.lateness, offer.precedence, 0, offer.column};
        warp.sync();
        if (!line.read_codes(bid.column)) continue;
        line.line_up(bid);
        line.search(bid);
        if (is_better(bid, best)) set_best(warp, best, bid);
    }
}

// Refine the best bid, make it an offer, and mark the entries. Returns the counts of the marks.
__device__ i64 refine_modest(Line& line, Bid best, Offer& offer) {
    const Warp warp;
    const Fit& fit = line.judge.fit;
    const Binning& binning = fit.bins.binnings[best.column];
    line.read_codes(best.column);
    line.line_up(best);
    const int n = line.places.size, n_present = line.n_present;
    offer.column = best.column, offer.merit = best.merit, offer.is_raw = best.is_raw;
    if (best.order / 2 < n_present) {
        const Codes codes(fit.bins, best.column);
        offer.low_bin = codes(line.roll.rows[line.places[best.order / 2 - 1]]);
        offer.high_bin = codes(line.roll.rows[line.places[best.order / 2]]);
        if (!best.is_raw) {
            int start = 0, stop = 0;
            for_each(warp, fit.rule.refines && !binning.is_discrete ? n : 0, [&](int i) {
                start += line.keys[i] < offer.low_bin, stop += line.keys[i] <= offer.high_bin;
            });
            start = warp.reduce(start, Add()), stop = warp.reduce(stop, Add());
            warp.sync();
            line.read_values(best.column, start, stop);
            if (stop - start > 2) line.search(best);  // or the window holds no other cut
        }
        offer.low = key_value(line.keys[best.order / 2 - 1]);
        offer.high = key_value(line.keys[best.order / 2]);
    }
    offer.gain = best.merit, offer.missing_left = best.missing_left;
    line.judge.set_values(best.left_weight, best.left_amount, offer);
    const int n_left = best.order / 2;
    for_each(warp, n, [&](int i) {
        fit.entries.marks[line.judge.node.start + line.places[i]] = i < n_left      ? LEFT
                                                                    : i < n_present ? RIGHT
                                                                                    : MISSING;
    });
    return (i64)(n - n_present) << 32 | (n_present - n_left);
}

// A block for each node, of which only those of more than `fewer_rows` and up to `most_rows` are
// taken. Its dynamic shared memory is cut as `workspace.modest_words` counts it.
extern "C" __global__ void __launch_bounds__(512, 1)
    grow_modest(ROUND_ARGUMENTS, i64 fewer_rows, i64 most_rows) {
    __shared__ i64 slots[MOST_TEAM_WARPS];
    __shared__ Node opened;
    const int index = frontier.modest[blockIdx.x], n = table.nodes[index].n_rows;
    if (n <= fewer_rows || n > most_rows) return;
    const Block block = {slots};
    const int n_warps = blockDim.x / WARP, n_classes = least<int>(fit.rule.n_classes, n);
    i64* next = dynamic_shared;
    const auto cut = [&](int n_words) {
        return next += n_words, Span<i64>{next - n_words, n_words};
    };
    Roll roll = {cut(2 * n).as<Words>(), cut(n / 2 + 1).as<int>(), cut(n_classes)};
    const Span<Bid> bids = cut(n_warps * BID_WORDS).as<Bid>();
    static_assert(sizeof(Bid) == 8 * BID_WORDS);
    next += threadIdx.x / WARP * (n + n / 2 + 1 + BIN_START_WORDS + n_classes);

    Node node = table.nodes[index];
    Offer offer = no_offer();
    i64 counts = 0;
    double scatter;
    const bool is_open = open_own_node(block, fit, search, node, scatter);
    if (threadIdx.x == 0) opened = node;
    block.sync();
    if (is_open) {
        const Judge judge(fit, opened, call_roll(block, fit, opened, roll));
        Line line = {judge,
                     roll,
                     cut(n),
                     cut(n / 2 + 1).as<int>().part(0, n),
                     cut(BIN_START_WORDS).as<int>(),
                     cut(n_classes)};
        search_modest(line, bids[threadIdx.x / WARP]);
        block.sync();
        if (threadIdx.x >= WARP) return;
        const int leader = leading_lane((int)threadIdx.x < n_warps ? bids[threadIdx.x] : Bid());
        if (leader >= 0) counts = refine_modest(line, bids[leader], offer);
    }
    if (threadIdx.x >= WARP) return;
    node = opened;
    record_node(fit, table, search, round, index,
                round.n_large + round.n_middle + round.n_small + blockIdx.x, offer, counts, node);
    if (node.column >= 0) partition_entries(fit.entries, node, {0, n, n}, 0);
}
