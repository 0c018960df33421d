// Score every cut of a row of groups at once: a thread for each cut.

constexpr double NO_GAIN = -1;
constexpr double ENTROPY_STEPS = 1LL << ENTROPY_BITS;

// One word of a node's entries `start` to `stop`. `slot` is its place in a stored histogram.
struct Plane {
    int start, stop, word, slot;

    __device__ bool is_class(const Rule& rule) const { return word == WEIGHT && rule.n_classes; }
};

// A team's arrays, each with room for every group.
struct Work {
    Span<i64> sums, left_weight;
    Span<double> left_terms, right_terms;
    Span<int> left_count, level_groups, level_order;

    static constexpr int HALF_WORDS = 11;  // for each group

    __device__ Work(Span<i64> words, i64 room)
        : sums(words.part(0, room)),
          left_weight(words.part(room, room)),
          left_terms(words.part(2 * room, room).as<double>()),
          right_terms(words.part(3 * room, room).as<double>()),
          left_count(words.as<int>().part(8 * room, room)),
          level_groups(words.as<int>().part(9 * room, room)),
          level_order(words.as<int>().part(10 * room, room)) {}

    // Regression has no terms.
    __device__ Span<i64> left_amount() const { return left_terms.as<i64>(); }
};

__device__ double x_log2_x(double x) {
    const i64 bits = __double_as_longlong(x), exponent = (bits - ROOT_HALF_BITS) >> 52;
    const double near_one = __longlong_as_double(bits - exponent * (1LL << 52));
    const double ratio = (near_one - 1) / (near_one + 1), square = ratio * ratio;
    double series = 1.0 / 19;
#pragma unroll
    for (int odd = 17; odd > 0; odd -= 2) series = series * square + 1.0 / odd;
    return x * (exponent + TWO_OVER_LN2 * ratio * series);
}

__device__ double with_class(int criterion, double terms, double weight) {
    if (criterion == GINI) return terms + weight * weight;
    return criterion == ENTROPY ? terms + x_log2_x(weight) : most(terms, weight);
}

// The node's sums, which grow as its planes are added.
struct Totals {
    i64 weight = 0, amount = 0;
    double terms = 0;

    __device__ void add(const Rule& rule, const Plane& plane, i64 total) {
        if (plane.word == WEIGHT) weight += total;
        if (plane.word == AMOUNT) amount = total;
        if (plane.is_class(rule)) terms = with_class(rule.criterion, terms, total);
    }
    __device__ double base(const Rule& rule) const {
        if (rule.criterion == ENTROPY) return x_log2_x(weight) - terms;
        return rule.criterion == GINI ? terms / weight : terms;
    }
    __device__ double class_impurity(const Rule& rule) const {
        return rule.criterion == ENTROPY ? base(rule) : weight - base(rule);
    }
};

// Add to cut `i` a plane that has `left` of its `total` on the left.
__device__ void add_plane(const Rule& rule, const Work& work, const Plane& plane, int i, i64 left,
                          i64 total) {
    if (plane.word == AMOUNT) work.left_amount()[i] = left;
    if (plane.word == COUNT) work.left_count[i] = left;
    if (plane.word != WEIGHT) return;
    const bool is_first = plane.start == 0;
    work.left_weight[i] = is_first ? left : left + work.left_weight[i];
    if (!rule.n_classes) return;
    work.left_terms[i] = with_class(rule.criterion, is_first ? 0 : work.left_terms[i], left);
    work.right_terms[i] =
        with_class(rule.criterion, is_first ? 0 : work.right_terms[i], total - left);
}

__device__ double score_cut(const Rule& rule, const Work& work, const Totals& totals, int i) {
    const double left = work.left_weight[i], right = totals.weight - work.left_weight[i];
    if (rule.criterion == SQUARED_ERROR) {
        const i64 amount = work.left_amount()[i];
        const double gap = (double)amount * right - (double)(totals.amount - amount) * left;
        return gap * gap / (left * right);
    }
    const double left_terms = work.left_terms[i], right_terms = work.right_terms[i];
    if (rule.criterion == GINI) return (left_terms * right + right_terms * left) / (left * right);
    if (rule.criterion == MISCLASSIFICATION) return left_terms + right_terms;
    const double remaining = (x_log2_x(left) - left_terms) + (x_log2_x(right) - right_terms);
    return rint((totals.base(rule) - remaining) / totals.weight * ENTROPY_STEPS);
}

struct Choice {
    double score = -infinite();
    int place = 0;
    bool is_left_heavier = false;

    __device__ double gain(const Rule& rule, const Totals& totals) const {
        if (score == -infinite()) return NO_GAIN;
        const double gain = rule.criterion == SQUARED_ERROR ? score / totals.weight
                            : rule.criterion == ENTROPY     ? score / ENTROPY_STEPS * totals.weight
                                                            : score - totals.base(rule);
        return most(0.0, gain);
    }
};

// The first best cut that the rule allows. A thread reads only the cuts that it wrote.
template <class Team>
__device__ Choice best_cut(Team team, const Fit& fit, const Node& node, const Work& work,
                           const Totals& totals, int n_cuts, i64 carried) {
    const Rule& rule = fit.rule;
    const double share = ceil(rule.min_weight_fraction_leaf * fit.roots[node.tree].weight *
                              power_of_two(-node.weight_exponent));
    const i64 min_weight = most<i64>(least(share, power_of_two(SUM_BITS)),
                                     fit.entries.weights.size ? 1 : rule.min_samples_leaf);
    Choice own;
    for (int i = team.rank(); i < n_cuts; i += team.size()) {
        const i64 left = work.left_weight[i], right = totals.weight - left;
        if (left < min_weight || left <= carried || right < min_weight) continue;
        if (rule.counts_rows) {
            const int count = work.left_count[i];
            if (least(count, node.n_rows - count) < rule.min_samples_leaf) continue;
        }
        const double score = score_cut(rule, work, totals, i);
        if (score > own.score) own = {score, i, left > right};
    }
    const double score = team.reduce(own.score, Most());
    const i64 packed = 2LL * own.place + own.is_left_heavier;
    const i64 first = team.reduce(own.score == score ? packed : MISSING_KEY, Least());
    return {score, (int)(first / 2), first % 2 != 0};
}
