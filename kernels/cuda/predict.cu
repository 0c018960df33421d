// Route rows to their leaves.

__device__ bool is_listed(const Router& router, i64 place, double value) {
    i64 first = router.level_starts[place];
    for (i64 span = router.level_starts[place + 1] - first; span > 1; span -= span / 2)
        if (router.levels[first + span / 2] <= value) first += span / 2;
    return router.levels[first] == value;
}

// A thread for each row.
extern "C" __global__ void route_rows(ARGUMENT Router router, ARGUMENT Journey journey) {
    const i64 row = thread_number();
    if (row >= journey.answers.size) return;
    i64 place = 0;
    for (Step step = router.steps[0]; step.link != place; step = router.steps[place]) {
        const double value = read_value(journey.columns[step.column], row);
        place = step.link + (step.sign == 0 ? is_listed(router, place, value)
                                            : value * step.sign >= router.bounds[place]);
    }
    const int leaf = router.nodes[place];
    journey.answers[row] = journey.outcomes.size ? journey.outcomes[leaf] : leaf;
}
