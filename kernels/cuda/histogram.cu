// Stored histograms, for the largest nodes.

__device__ Span<i64> stored_histogram(const Histograms& store, i64 slot) {
    const i64 size = store.n_planes * store.plane_size;
    return store.cells.part(most<i64>(slot, 0) * size, slot == NO_SLOT ? 0 : size);
}

// Grid: (large nodes, parts of a histogram).
extern "C" __global__ void clear_rescaled(ARGUMENT Frontier frontier, ARGUMENT Search search,
                                          ARGUMENT Histograms store) {
    if (!search.states[blockIdx.x].is_rescaled) return;
    const Span<i64> cells = stored_histogram(store, frontier.large[blockIdx.x].slot);
    for (i64 i = blockIdx.y * blockDim.x + threadIdx.x; i < cells.size; i += gridDim.y * blockDim.x)
        cells[i] = 0;
}

struct alignas(16) Pair {  // one load
    i64 first, second;
};

// A word for each of the entries that a lane adds together.
struct alignas(16) Batch {
    static constexpr int SIZE = 8;
    i64 words[SIZE];
};

// The 32 entries that a warp is adding. Any past the last repeat its row, with no weight or amount.
struct Staged {
    Batch first_codes[WARP / Batch::SIZE], weights[WARP / Batch::SIZE], amounts[WARP / Batch::SIZE];
};
static_assert(sizeof(Staged) == WARP * STAGED_BYTES);

// A block's sums for one group of columns, in shared memory: a class's plane, or all of a
// regression's. A lane keeps to one column, which at a pitch of 32 has a bank to itself. Each sum
// is a plane of low words, and one of high words if it can pass 32 bits.
struct Tray {
    const Fit& fit;
    const Histograms& store;
    Group group;
    Span<unsigned> words;

    __device__ int n_cells() const { return group.height * group.pitch; }
    __device__ int amounts() const { return (1 + fit.rule.has_fractions) * n_cells(); }
    __device__ int counts() const { return amounts() + 2 * n_cells(); }

    // A cell is named by its offset in bytes, which makes an address with one addition.
    __device__ unsigned* word_at(int plane, int cell) const {
        return reinterpret_cast<unsigned*>(&words.as<char>()[4 * plane + cell]);
    }

    template <class Code>
    __device__ void find_cells(int column, int own, const Batch first_codes, int* cells) const {
        const Span<Code> all = fit.bins.codes.as<Code>(),
                         codes = all.part(column, all.size - column);
#pragma unroll
        for (int k = 0; k < Batch::SIZE; ++k)
            cells[k] = codes[first_codes.words[k]] * (4 * group.pitch) + 4 * own;
    }

    __device__ void count(int plane, const int* cells, int n_surplus) const {
#pragma unroll
        for (int k = 0; k < Batch::SIZE; ++k) atomicAdd(word_at(plane, cells[k]), 1u);
        if (n_surplus > 0) atomicAdd(word_at(plane, cells[Batch::SIZE - 1]), (unsigned)-n_surplus);
    }

    template <bool IS_WIDE>
    __device__ void add(int plane, const int* cells, const Batch& batch) const {
        Pair pair;
#pragma unroll
        for (int k = 0; k < Batch::SIZE; ++k) {
            if (k % 2 == 0) pair = reinterpret_cast<const Pair*>(batch.words)[k / 2];
            const i64 word = k % 2 ? pair.second : pair.first;
            const unsigned before = atomicAdd(word_at(plane, cells[k]), (unsigned)word);
            if (IS_WIDE) atomicAdd(word_at(plane + n_cells(), cells[k]), high_word(word, before));
        }
    }

    // Each warp stages 32 entries, and then takes as many batches at a time as it has lanes for.
    // The rule is consulted once for a batch, since instructions are what holds this loop.
    __device__ void fill(const Node& node, const Plane& plane, Staged& staged) const {
        const Rule& rule = fit.rule;
        const int lane = Warp().rank(), own = lane % group.count, n_abreast = WARP / group.count;
        const int first_batch = lane < n_abreast * group.count ? lane / group.count : WARP;
        const int column = store.placed[group.first + own], code_size = fit.bins.code_size;
        const bool is_counting = is_count(rule, plane.word);
        const auto stage = [&](Batch* batches, i64 word) {
            batches[lane / Batch::SIZE].words[lane % Batch::SIZE] = word;
        };
        for (int start = plane.start + threadIdx.x - lane; start < plane.stop;
             start += blockDim.x) {
            const int n = least(WARP, plane.stop - start), i = start + least(lane, n - 1);
            const i64 first_code = row_of(fit.entries, node, i) * fit.bins.binnings.size;
            prefetch(&fit.bins.codes[(first_code + column) * code_size]);
            const i64 weight = entry_word(fit, node, WEIGHT, i);
            const i64 amount = rule.n_classes ? 0 : entry_word(fit, node, AMOUNT, i);
            stage(staged.first_codes, first_code);
            stage(staged.weights, lane < n ? weight : 0);
            stage(staged.amounts, lane < n ? amount : 0);
            __syncwarp();
#pragma unroll 1
            for (int batch = first_batch; batch * Batch::SIZE < n; batch += n_abreast) {
                int cells[Batch::SIZE];
                if (code_size == 1)
                    find_cells<unsigned char>(column, own, staged.first_codes[batch], cells);
                else if (code_size == 2)
                    find_cells<unsigned short>(column, own, staged.first_codes[batch], cells);
                else
                    find_cells<int>(column, own, staged.first_codes[batch], cells);
                const int n_surplus = (batch + 1) * Batch::SIZE - n;
                if (is_counting)
                    count(0, cells, n_surplus);
                else if (rule.has_fractions)
                    add<true>(0, cells, staged.weights[batch]);
                else
                    add<false>(0, cells, staged.weights[batch]);
                if (rule.n_classes) continue;
                add<true>(amounts(), cells, staged.amounts[batch]);
                if (rule.counts_rows) count(counts(), cells, n_surplus);
            }
            __syncwarp();
        }
    }

    __device__ i64 take(int cell, bool is_wide) const {
        const u64 low = words[cell], high = is_wide ? words[n_cells() + cell] : 0;
        words[cell] = 0;
        if (is_wide) words[n_cells() + cell] = 0;
        return high << 32 | low;
    }

    // Four neighbouring threads take four bins of one column, which share a sector.
    __device__ void empty(int slot, Span<i64> own, Span<i64> parent) const {
        const Rule& rule = fit.rule;
        for (int i = threadIdx.x; i < (group.height + 3) / 4 * 4 * group.count; i += blockDim.x) {
            const int bin = i / (4 * group.count) * 4 + i % 4, column = i / 4 % group.count;
            if (bin >= group.height) continue;
            const int cell = bin * group.pitch + column;
            const i64 place = store.places[store.placed[group.first + column]] + bin;
            const auto merge = [&](int plane, i64 sum) {
                if (sum && own.size) add_to_global(own[plane * store.plane_size + place], sum);
                if (sum && parent.size)
                    add_to_global(parent[plane * store.plane_size + place], -sum);
            };
            merge(slot, take(cell, rule.has_fractions));
            if (rule.n_classes) continue;
            merge(1, take(amounts() + cell, true));
            if (rule.counts_rows) merge(2, take(counts() + cell, false));
        }
    }
};

// Grid: (equal shares of the claims' tiles, groups of columns). The claims are the round's builds
// or, given `is_again`, the large nodes, of which only the rescaled ones are summed.
extern "C" __global__ void __launch_bounds__(1024, 1)
    build_histograms(ARGUMENT Fit fit, ARGUMENT Table table, ARGUMENT Frontier frontier,
                     ARGUMENT Search search, ARGUMENT Round round, ARGUMENT Histograms store,
                     i64 is_again) {
    const Span<Claim> claims =
        is_again ? frontier.large.part(0, round.n_large) : frontier.builds.part(0, round.n_builds);
    const i64 n_tiles = is_again ? round.n_tiles : round.n_build_tiles;
    const int from = n_tiles * blockIdx.x / gridDim.x, to = n_tiles * (blockIdx.x + 1) / gridDim.x;
    const int n_staged = blockDim.x * STAGED_BYTES / 4;
    const Span<unsigned> memory = {reinterpret_cast<unsigned*>(dynamic_shared),
                                   n_staged + store.shared_words};
    const Span<unsigned> words = memory.part(n_staged, store.shared_words);
    for (int i = threadIdx.x; i < words.size; i += blockDim.x) words[i] = 0;
    __syncthreads();

    int owner = find_owner(claims.size, from, [&](int i) { return claims[i].first_tile; });
    for (; owner < claims.size && claims[owner].first_tile < to; ++owner) {
        if (is_again && !search.states[owner].is_rescaled) continue;
        const Claim& claim = claims[owner];
        const Node& node = table.nodes[claim.node];
        const int start =
            Tile(most(from - claim.first_tile, 0), frontier.tile_rows, node.n_rows).start;
        const int stop = Tile(to - claim.first_tile, frontier.tile_rows, node.n_rows).start;
        if (start == stop) continue;
        for_planes(fit, node, start, stop, [&](const Plane& plane) {
            if (!fit.rule.n_classes && plane.word != WEIGHT) return;
            for (int group = blockIdx.y; group < store.groups.size; group += gridDim.y) {
                const Tray tray = {fit, store, store.groups[group], words};
                tray.fill(node, plane, memory.as<Staged>()[threadIdx.x / WARP]);
                __syncthreads();
                tray.empty(plane.slot, stored_histogram(store, claim.slot),
                           stored_histogram(store, claim.parent_slot));
                __syncthreads();
            }
        });
    }
}
