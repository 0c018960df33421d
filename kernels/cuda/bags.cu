// Draw the rows that each tree of an ensemble sees.

__device__ int count_copies(const Bags& bags, int tree, i64 row) {
    const i64 draw = mix(mix(bags.keys[tree], BAG_STREAM), row);
    int copies = 0;
    while (copies < MOST_COPIES && bags.bounds[copies] < draw) ++copies;
    return copies;
}

// A thread for each tree and row. The host then drops the rows of no copies.
extern "C" __global__ void draw_bags(ARGUMENT Bags bags, ARGUMENT Drawing drawing) {
    const i64 i = thread_number(), n_rows = drawing.rows.size;
    if (i < drawing.copies.size)
        drawing.copies[i] = count_copies(bags, i / n_rows, drawing.rows[i % n_rows]);
}
