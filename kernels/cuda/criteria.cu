// Score every cut of a row of groups at once: a thread for each cut.

constexpr double NO_GAIN = -1;
constexpr double ENTROPY_STEPS = 1LL << ENTROPY_BITS;

__device__ double x_log2_x(double x) { return x * series_log2(x); }

__device__ double with_class(int criterion, double terms, double weight) {
    if (criterion == GINI) return terms + weight * weight;
    return criterion == ENTROPY ? terms + x_log2_x(weight) : most(terms, weight);
}

__device__ int sign_of(const Fit& fit, int column) {
    return fit.signs.size ? fit.signs[column] : 0;
}

// What lies left of one cut. Of two classes, the second one's weight is the amount.
struct Sides {
    i64 weight, amount;
    double left_terms, right_terms;
    int count;
};

// A team's arrays, each with room for every group.
struct Work {
    Span<i64> sums, left_weight;
    Span<double> left_terms, right_terms;
    Span<int> level_groups, level_order, left_count;

    __device__ Work(Span<i64> words, i64 room)
        : sums(words.part(0, room)),
          left_weight(words.part(room, room)),
          left_terms(words.part(2 * room, room).as<double>()),
          right_terms(words.part(3 * room, room).as<double>()),
          level_groups(words.as<int>().part(8 * room, room)),
          level_order(words.as<int>().part(9 * room, room)),
          left_count(words.as<int>().part(10 * room, room)) {}

    // Regression has no terms, and a monotone column no levels.
    __device__ Span<i64> left_amount(const Rule& rule) const {
        return rule.n_classes ? Span<int>{level_groups.data, 2 * sums.size}.as<i64>()
                              : left_terms.as<i64>();
    }

    __device__ Sides sides(const Rule& rule, int sign, int i) const {
        Sides sides = {left_weight[i], !rule.n_classes || sign ? left_amount(rule)[i] : 0};
        if (rule.n_classes) sides.left_terms = left_terms[i], sides.right_terms = right_terms[i];
        if (rule.counts_rows) sides.count = left_count[i];
        return sides;
    }
};

// The node's sums, which grow as its planes are added.
struct Totals {
    i64 weight = 0, amount = 0;
    double terms = 0;

    __device__ void add(const Rule& rule, const Plane& plane, i64 total) {
        if (plane.word == WEIGHT) weight += total;
        if (plane.slot == 1) amount = total;
        if (plane.word == WEIGHT && rule.n_classes)
            terms = with_class(rule.criterion, terms, total);
    }
    __device__ double class_base(const Rule& rule) const {
        if (rule.criterion == ENTROPY) return x_log2_x(weight) - terms;
        return rule.criterion == GINI ? terms / weight : terms;
    }
    __device__ double class_impurity(const Rule& rule) const {
        return rule.criterion == ENTROPY ? class_base(rule) : weight - class_base(rule);
    }
};

// Add to cut `i` a plane that has `left` of its `total` on the left.
__device__ void add_plane(const Rule& rule, const Work& work, const Plane& plane, int sign, int i,
                          i64 left, i64 total) {
    if (plane.word == AMOUNT || (sign && plane.slot == 1)) work.left_amount(rule)[i] = left;
    if (plane.word == COUNT) work.left_count[i] = left;
    if (plane.word != WEIGHT) return;
    const bool is_first = plane.start == 0;
    work.left_weight[i] = is_first ? left : left + work.left_weight[i];
    if (!rule.n_classes) return;
    work.left_terms[i] = with_class(rule.criterion, is_first ? 0 : work.left_terms[i], left);
    work.right_terms[i] =
        with_class(rule.criterion, is_first ? 0 : work.right_terms[i], total - left);
}

// Scores the cuts of one node.
struct Judge {
    const Fit& fit;
    const Node& node;
    Totals totals;
    i64 min_weight;
    double base = 0, l2, lower = 0, upper = 0;

    __device__ Judge(const Fit& fit, const Node& node, const Totals& totals)
        : fit(fit), node(node), totals(totals) {
        const Rule& rule = fit.rule;
        const double per_weight = power_of_two(-node.weight_exponent);
        double share = rule.min_hessian;
        if (rule.min_weight_fraction_leaf > 0)
            share += rule.min_weight_fraction_leaf * fit.roots[node.tree].weight;
        min_weight = most<i64>(least(ceil(share * per_weight), power_of_two(SUM_BITS)),
                               rule.has_weights ? 1 : rule.min_samples_leaf);
        l2 = rule.l2 * per_weight;
        if (fit.signs.size)
            lower = (node.lower - origin()) / unit(), upper = (node.upper - origin()) / unit();
        const double amount = totals.amount, weight = totals.weight + l2;
        if (rule.n_classes) base = totals.class_base(rule);
        if (rule.criterion == NEWTON)
            base = fit.signs.size ? bounded_score(amount, weight) : amount * amount / weight;
    }

    __device__ double origin() const {
        return fit.rule.criterion == SQUARED_ERROR ? node.centre : 0;
    }
    __device__ double unit() const {
        return fit.rule.n_classes ? 1 : power_of_two(node.target_exponent - fit.rule.target_bits);
    }
    __device__ double bounded(double value) const { return least(most(value, lower), upper); }
    __device__ double bounded_score(double amount, double weight) const {
        const double step = bounded(amount / weight);
        return step * (2 * amount - weight * step);
    }
    __device__ double value(i64 amount, i64 weight) const {
        return least(most(origin() + amount / (weight + l2) * unit(), node.lower), node.upper);
    }

    __device__ bool keeps_order(double first, double second, int sign) const {
        const double low = sign > 0 ? first : second, high = sign > 0 ? second : first;
        if (fit.rule.criterion == NEWTON) return bounded(high) >= bounded(low);
        return high >= low && low >= lower && upper >= high;
    }

    // Minus infinity if the rule forbids the cut.
    __device__ double score(const Sides& sides, int sign) const {
        const Rule& rule = fit.rule;
        const i64 others = totals.weight - sides.weight;
        if (least(sides.weight, others) < min_weight) return -infinite();
        if (rule.counts_rows &&
            least(sides.count, node.n_rows - sides.count) < rule.min_samples_leaf)
            return -infinite();
        const double left = sides.weight + l2, right = others + l2;
        const double first = sides.amount, second = totals.amount - sides.amount;
        if (sign && !keeps_order(first / left, second / right, sign)) return -infinite();
        if (rule.criterion == MISCLASSIFICATION) return sides.left_terms + sides.right_terms;
        if (rule.criterion == ENTROPY) {
            const double remaining =
                (x_log2_x(left) - sides.left_terms) + (x_log2_x(right) - sides.right_terms);
            return rint((base - remaining) / totals.weight * ENTROPY_STEPS);
        }
        if (rule.criterion == NEWTON && fit.signs.size)
            return bounded_score(first, left) + bounded_score(second, right);
        const double gap = first * right - second * left;
        return (rule.criterion == GINI     ? sides.left_terms * right + sides.right_terms * left
                : rule.criterion == NEWTON ? first * first * right + second * second * left
                                           : gap * gap) /
               (left * right);
    }

    __device__ double gain(double score) const {
        const int criterion = fit.rule.criterion;
        if (score == -infinite()) return NO_GAIN;
        const double gain = criterion == SQUARED_ERROR ? score / totals.weight
                            : criterion == ENTROPY     ? score / ENTROPY_STEPS * totals.weight
                                                       : score - base;
        if (criterion == NEWTON && !(gain > LEAST_STEP_GAIN * fabs(base))) return NO_GAIN;
        return most(0.0, gain);
    }

    __device__ void set_values(i64 left_weight, i64 left_amount, Offer& offer) const {
        if (fit.rule.criterion != NEWTON && !fit.signs.size) return;
        offer.left_value = value(left_amount, left_weight);
        offer.right_value = value(totals.amount - left_amount, totals.weight - left_weight);
    }
};

struct Choice {
    double score = -infinite();
    int place = 0;
    i64 left_weight = 0, left_amount = 0;
};

// The first best cut that the rule allows, of those with more than `carried` on the left.
template <class Team>
__device__ Choice best_cut(Team team, const Judge& judge, const Work& work, int sign, int n_cuts,
                           i64 carried) {
    const Rule& rule = judge.fit.rule;
    double best = -infinite();
    int place = n_cuts;
#pragma unroll 1
    for (int i = team.rank(); i < n_cuts; i += team.size()) {
        const Sides sides = work.sides(rule, sign, i);
        const double score = sides.weight > carried ? judge.score(sides, sign) : -infinite();
        if (score > best) best = score, place = i;
    }
    const double score = team.reduce(best, Most());
    if (score == -infinite()) return {};
    place = team.reduce(best == score ? place : n_cuts, Least());
    const Sides sides = work.sides(rule, sign, place);
    return {score, place, sides.weight, sides.amount};
}
