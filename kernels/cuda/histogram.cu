// Stored histograms, for the largest nodes.

// Call `visit` on each plane of a node's entries `start` to `stop`, weights first.
template <class Visit>
__device__ void for_planes(const Fit& fit, const Node& node, int start, int stop, Visit visit) {
    const int n_classes = fit.rule.n_classes;
    Plane plane = {start, start, WEIGHT, 0};
    while (true) {  // one call of `visit`, so that it is inlined once
        if (plane.word == WEIGHT && plane.stop < stop) {
            const int first = plane.stop, end = class_end(fit.entries, node, first, stop);
            plane = {first, end, WEIGHT, label_of(fit.entries, node, first)};
        } else if (plane.word == WEIGHT && !n_classes) {
            plane = {start, stop, AMOUNT, 1};
        } else if (plane.word != COUNT && fit.rule.counts_rows) {
            plane = {start, stop, COUNT, n_classes ? n_classes : 2};
        } else {
            return;
        }
        visit(plane);
    }
}

__device__ Span<i64> stored_histogram(const Histograms& store, i64 slot) {
    const i64 size = store.n_planes * store.plane_size;
    return store.cells.part(slot * size, size);
}

__device__ bool needs_building(const Frontier& frontier, const Building& building, int node) {
    return !building.is_built[node] || frontier.states[node].is_rescaled;
}

// Grid: (nodes, parts of a histogram).
extern "C" __global__ void clear_histograms(ARGUMENT Frontier frontier, ARGUMENT Histograms store,
                                            ARGUMENT Building building) {
    if (!needs_building(frontier, building, blockIdx.x)) return;
    const Span<i64> cells = stored_histogram(store, building.slots[blockIdx.x]);
    for (i64 i = blockIdx.y * blockDim.x + threadIdx.x; i < cells.size; i += gridDim.y * blockDim.x)
        cells[i] = 0;
}

// Grid: (nodes, parts of a histogram). What remains of each parent's is the other child's.
extern "C" __global__ void subtract_histograms(ARGUMENT Histograms store,
                                               ARGUMENT Building building) {
    const Span<i64> cells = stored_histogram(store, building.slots[blockIdx.x]);
    const Span<i64> parent = stored_histogram(store, building.parent_slots[blockIdx.x]);
    for (i64 i = blockIdx.y * blockDim.x + threadIdx.x; i < cells.size; i += gridDim.y * blockDim.x)
        parent[i] -= cells[i];
}

// Grid: (tiles, groups of columns). A block sums each plane in shared memory and merges it once.
// A warp takes a row and its lanes the columns, so loads are contiguous and atomics never collide
// within a warp. Counts take one word a cell; other sums take two.
extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS)
    build_histograms(ARGUMENT Fit fit, ARGUMENT Frontier frontier, ARGUMENT Histograms store,
                     ARGUMENT Building building) {
    __shared__ unsigned tile_words[HISTOGRAM_WORDS];
    __shared__ int rows[HISTOGRAM_THREADS];
    __shared__ i64 amounts[HISTOGRAM_THREADS];
    const Tile tile = node_tile(frontier, blockIdx.x);
    if (!needs_building(frontier, building, tile.owner)) return;
    const Node node = frontier.nodes[tile.owner];
    const Span<unsigned> words = {tile_words, HISTOGRAM_WORDS};
    const Span<i64> histogram = stored_histogram(store, building.slots[tile.owner]);
    const int lane = Warp().rank();

    for (int group = blockIdx.y; group + 1 < store.group_starts.size; group += gridDim.y) {
        const int first = store.group_starts[group], last = store.group_starts[group + 1];
        const int base = store.places[store.placed[first]];
        const int end =
            last < store.placed.size ? store.places[store.placed[last]] : store.plane_size;
        const int n_cells = end - base, column = store.placed[least(first + lane, last - 1)];
        const int place = store.places[column] - base;

        for_planes(fit, node, tile.start, tile.stop, [&](const Plane& plane) {
            const bool is_count =
                plane.word == COUNT || (plane.word == WEIGHT && !fit.entries.weights.size);
            for (int i = threadIdx.x; i < (is_count ? 1 : 2) * n_cells; i += blockDim.x)
                words[i] = 0;
            for (int start = plane.start; start < plane.stop; start += blockDim.x) {
                const int count = least<int>(blockDim.x, plane.stop - start);
                if ((int)threadIdx.x < count) {
                    rows[threadIdx.x] = row_of(fit.entries, node, start + threadIdx.x);
                    amounts[threadIdx.x] = entry_word(fit, node, plane.word, start + threadIdx.x);
                }
                __syncthreads();
                if (first + lane < last) {
#pragma unroll 4
                    for (int i = threadIdx.x / WARP; i < count; i += blockDim.x / WARP) {
                        const int cell = place + read_code(fit.bins, rows[i], column);
                        if (is_count)
                            atomicAdd(&words[cell], 1u);
                        else
                            add_with_carry(&words[cell], &words[n_cells + cell], amounts[i]);
                    }
                }
                __syncthreads();
            }
            for (int i = threadIdx.x; i < n_cells; i += blockDim.x) {
                const u64 high = is_count ? 0 : words[n_cells + i];
                add_to_global(histogram[plane.slot * store.plane_size + base + i],
                              high << 32 | words[i]);
            }
            __syncthreads();
        });
    }
}
