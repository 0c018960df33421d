// A node's entries: their classes, and their weights and targets in fixed point.

constexpr u64 SIGN_BIT = 1ULL << 63;
constexpr double LIMB = 1 << LIMB_BITS;

__device__ i64 first_entry(const Entries& entries, const Node& node) {
    return node.start + (node.depth & 1) * entries.marks.size;
}

__device__ int row_of(const Entries& entries, const Node& node, int i) {
    return entries.rows[first_entry(entries, node) + i];
}

__device__ int label_of(const Entries& entries, const Node& node, int i) {
    return entries.labels.size ? entries.labels[row_of(entries, node, i)] : 0;
}

__device__ int class_end(const Entries& entries, const Node& node, int start, int stop) {
    const int label = label_of(entries, node, start);
    if (label_of(entries, node, stop - 1) == label) return stop;
    for (int span = stop - 1 - start; span > 1; span -= span / 2)
        if (label_of(entries, node, start + span / 2) == label) start += span / 2;
    return start + 1;
}

__device__ i64 entry_word(const Fit& fit, const Node& node, int word, int i) {
    const i64 entry = first_entry(fit.entries, node) + i;
    i64 weight = 1;
    if (word != COUNT && fit.entries.weights.size)
        weight = most<i64>(rint(fit.entries.weights[entry] * power_of_two(-node.weight_exponent)),
                           fit.rule.has_fractions ? LEAST_FRACTION : 1);
    if (word != AMOUNT) return weight;
    const double scale = power_of_two(fit.rule.target_bits - node.target_exponent);
    const double distance = (fit.entries.targets[entry] - node.centre) * scale;
    return fit.rule.has_fractions ? (i64)rint(distance * weight) : weight * (i64)rint(distance);
}

// A warp for each tile.
extern "C" __global__ void find_extremes(ARGUMENT Fit fit, ARGUMENT Frontier frontier) {
    const Warp warp;
    const Tile tile = node_tile(frontier, warp_number());
    if (tile.owner < 0) return;
    const Entries& entries = fit.entries;
    const i64 first = first_entry(entries, frontier.nodes[tile.owner]);
    u64 highest = 0, not_lowest = 0, heaviest = 0;
    i64 weight = 0;
    for (int i = tile.start + warp.rank(); i < tile.stop; i += WARP) {
        const u64 key =
            ordered_key(entries.targets.size ? entries.targets[first + i] : 0) ^ SIGN_BIT;
        highest = most(highest, key), not_lowest = most(not_lowest, ~key);
        if (entries.weights.size)
            heaviest = most<u64>(heaviest, ordered_key(entries.weights[first + i]) ^ SIGN_BIT);
        weight += entry_word(fit, frontier.nodes[tile.owner], WEIGHT, i);
    }
    weight = warp.reduce(weight, Add());
    highest = warp.reduce(highest, Most());
    not_lowest = warp.reduce(not_lowest, Most());
    heaviest = warp.reduce(heaviest, Most());
    if (warp.rank() == 0) {
        State& state = frontier.states[tile.owner];
        add_to_global(state.weight, weight);
        atomicMax(&state.highest, highest);
        atomicMax(&state.not_lowest, not_lowest);
        atomicMax(&state.heaviest, heaviest);
    }
}

__device__ int exponent_above(double value) {
    return most<int>((__double_as_longlong(value) >> 52) - 1022, LOWEST_EXPONENT);
}

// What `find_extremes` found.
struct Scales {
    double low, high, centre;
    int target_exponent, weight_exponent;

    __device__ Scales(const Rule& rule, const State& state) {
        low = key_value(~state.not_lowest ^ SIGN_BIT), high = key_value(state.highest ^ SIGN_BIT);
        centre = least(most(0.0, low), high);
        target_exponent = exponent_above(most(high - centre, centre - low));
        weight_exponent =
            rule.has_fractions ? exponent_above(key_value(state.heaviest ^ SIGN_BIT)) : 0;
    }
};

// Returns whether the node is pure.
__device__ bool rescale(const Fit& fit, Node& node, State& state) {
    const Scales scales(fit.rule, state);
    const bool is_root = node.depth == 0;
    if (!fit.rule.n_classes &&
        (is_root || scales.target_exponent <= node.target_exponent - SHRINK_BITS)) {
        node.centre = scales.centre, node.target_exponent = scales.target_exponent;
        state.is_rescaled = true;
    }
    const int by_heaviest = scales.weight_exponent + (int)fit.rule.row_bits;
    const int by_sum = is_root ? exponent_above(fit.roots[node.tree].weight)
                               : node.weight_exponent + bit_length(state.weight);
    const int exponent = least(by_heaviest, by_sum + 1) - SUM_BITS;
    if (fit.rule.has_fractions && (is_root || exponent <= node.weight_exponent - SHRINK_BITS))
        node.weight_exponent = exponent, state.is_rescaled = true;
    if (!fit.rule.n_classes) return scales.low == scales.high;
    return label_of(fit.entries, node, 0) == label_of(fit.entries, node, node.n_rows - 1);
}

// A warp for each tile, after `find_extremes`.
extern "C" __global__ void sum_moments(ARGUMENT Fit fit, ARGUMENT Frontier frontier) {
    const Warp warp;
    const Tile tile = node_tile(frontier, warp_number());
    if (tile.owner < 0) return;
    const Entries& entries = fit.entries;
    const Scales scales(fit.rule, frontier.states[tile.owner]);
    const i64 first = first_entry(entries, frontier.nodes[tile.owner]);
    i64 limbs[6] = {};
    for (int i = tile.start + warp.rank(); i < tile.stop; i += WARP) {
        const double given = entries.weights.size ? entries.weights[first + i] : 1;
        const double target = entries.targets.size ? entries.targets[first + i] : 0;
        const double distance = (target - scales.centre) * power_of_two(-scales.target_exponent);
        const i64 copies = fit.rule.has_fractions ? 1 : (i64)given;
        double term = fit.rule.has_fractions ? given * power_of_two(-scales.weight_exponent) : 1;
#pragma unroll
        for (int order = 0; order < 3; ++order, term *= distance) {
            const double high = rint(term * LIMB);
            limbs[2 * order] += (i64)high * copies;
            limbs[2 * order + 1] += (i64)rint((term * LIMB - high) * LIMB) * copies;
        }
    }
#pragma unroll
    for (int limb = 0; limb < 6; ++limb) {
        const i64 sum = warp.reduce(limbs[limb], Add());
        if (warp.rank() == 0) add_to_global(frontier.states[tile.owner].limbs[limb], sum);
    }
}

// From what `sum_moments` found.
__device__ Tally moments(const Rule& rule, const State& state, int unit_exponent) {
    const Scales scales(rule, state);
    const auto sum = [&](int order) {
        return (state.limbs[2 * order] + state.limbs[2 * order + 1] / LIMB) / LIMB;
    };
    const double weight = sum(0), shift = sum(1) / weight;
    const double variance = most(sum(2) / weight - shift * shift, 0.0);
    const double mean = scales.centre + shift / power_of_two(-scales.target_exponent);
    const double unit = power_of_two(scales.target_exponent - unit_exponent);
    return {
        weight / power_of_two(-scales.weight_exponent),
        least(most(mean, scales.low), scales.high),
        variance * unit * unit,
        0,
    };
}
