// Draw the rows that each tree of an ensemble sees.

__device__ int count_copies(const Bags& bags, int tree, i64 row) {
    const i64 draw = mix(mix(bags.keys[tree], BAG_STREAM), row);
    int copies = 0;
    while (copies < MOST_COPIES && bags.bounds[copies] < draw) ++copies;
    return copies;
}

// A thread for each tree and row. The host then drops the entries of no weight.
extern "C" __global__ void draw_bags(ARGUMENT Bags bags, ARGUMENT Drawing drawing) {
    const i64 i = thread_number();
    if (i >= drawing.drawn.size) return;
    const int row = drawing.rows[i % drawing.rows.size];
    const double weight = drawing.weights.size ? drawing.weights[row] : 1;
    drawing.drawn[i] = weight * count_copies(bags, i / drawing.rows.size, row);
}
