// Draw the rows that each tree of an ensemble sees.

__device__ int count_copies(const Bags& bags, int tree, i64 row) {
    const i64 draw = mix(mix(bags.keys[tree], BAG_STREAM), row);
    int copies = 0;
    while (copies < MOST_COPIES && bags.bounds[copies] < draw) ++copies;
    return copies;
}

// Grid: (shares of the rows, trees). The host then drops the entries of no weight.
extern "C" __global__ void draw_bags(ARGUMENT Bags bags, ARGUMENT Drawing drawing) {
    const Warp warp;
    const i64 tree = blockIdx.y, n_rows = drawing.rows.size;
    i64 count = 0, total = 0;
    for (i64 i = thread_number(); i < n_rows; i += (i64)gridDim.x * blockDim.x) {
        const int row = drawing.rows[i], copies = count_copies(bags, tree, row);
        const double weight = drawing.weights.size ? drawing.weights[row] : 1;
        drawing.drawn[tree * n_rows + i] = weight * copies;
        count += copies > 0, total += copies * (i64)ceil(weight * bags.grain);
    }
    count = warp.reduce(count, Add()), total = warp.reduce(total, Add());
    if (warp.rank() == 0) {
        add_to_global(drawing.sizes[2 * tree], count);
        add_to_global(drawing.sizes[2 * tree + 1], total);
    }
}
