// Threads that work on one thing together: one alone, a warp, or a whole block.
// Every member must make the same calls. All get the same result.

constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int MOST_INT = 0x7fffffff;

template <class T>
__device__ T least(T a, T b) {
    return b < a ? b : a;
}
template <class T>
__device__ T most(T a, T b) {
    return b > a ? b : a;
}

struct Add {
    template <class T>
    __device__ T operator()(T a, T b) const {
        return a + b;
    }
};
struct Least {
    template <class T>
    __device__ T operator()(T a, T b) const {
        return least(a, b);
    }
};
struct Most {
    template <class T>
    __device__ T operator()(T a, T b) const {
        return most(a, b);
    }
};

__device__ i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ i64 warp_number() { return thread_number() / WARP; }

struct Solo {
    __device__ int rank() const { return 0; }
    __device__ int size() const { return 1; }

    template <class T, class Op>
    __device__ T reduce(T value, Op) const {
        return value;
    }
};

struct Warp {
    __device__ int rank() const { return threadIdx.x % WARP; }
    __device__ int size() const { return WARP; }
    __device__ void sync() const { __syncwarp(); }

    // Within each run of `width` lanes.
    template <class T, class Op>
    __device__ T reduce(T value, Op op, int width = WARP) const {
        for (int step = width / 2; step; step /= 2)
            value = op(value, __shfl_xor_sync(ALL_LANES, value, step));
        return value;
    }

    // Up to and including this lane.
    template <class T>
    __device__ T running_sum(T value) const {
        for (int step = 1; step < WARP; step *= 2) {
            const T earlier = __shfl_up_sync(ALL_LANES, value, step);
            if (rank() >= step) value += earlier;
        }
        return value;
    }

    // The running sum after `carry`, which moves on by the team's total.
    __device__ i64 scan(i64 value, i64& carry) const {
        value = running_sum(value) + carry;
        carry = __shfl_sync(ALL_LANES, value, WARP - 1);
        return value;
    }

    // How many earlier lanes have the flag, and in `count` how many have it in all.
    __device__ int count_before(bool flag, int& count) const {
        const unsigned flags = __ballot_sync(ALL_LANES, flag);
        count = __popc(flags);
        return __popc(flags & ((1u << rank()) - 1));
    }

    // A place for each lane that has the flag, from one atomic add for them all.
    template <class T>
    __device__ T take_place(bool flag, T* taken) const {
        int count;
        const int before = count_before(flag, count);
        const T first = count && rank() == 0 ? atomicAdd(taken, (T)count) : 0;
        return __shfl_sync(ALL_LANES, first, 0) + before;
    }
};

struct Block {
    i64* slots;  // shared: one for each warp

    __device__ int rank() const { return threadIdx.x; }
    __device__ int size() const { return blockDim.x; }
    __device__ void sync() const { __syncthreads(); }

    template <class T, class Op>
    __device__ T reduce(T value, Op op) const {
        const T* of_warps = publish(Warp().reduce(value, op));
        value = of_warps[0];
#pragma unroll 1
        for (int warp = 1; warp < size() / WARP; ++warp) value = op(value, of_warps[warp]);
        return value;
    }

    __device__ i64 scan(i64 value, i64& carry) const {
        i64 own_total = 0;
        value = Warp().scan(value, own_total) + carry;
        const i64* totals = publish(own_total);
#pragma unroll 1
        for (int warp = 0; warp < size() / WARP; ++warp) {
            if (warp < rank() / WARP) value += totals[warp];
            carry += totals[warp];
        }
        return value;
    }

    template <class T>
    __device__ const T* publish(T of_warp) const {
        T* values = reinterpret_cast<T*>(slots);
        sync();  // the last call's values have been read
        if (rank() % WARP == 0) values[rank() / WARP] = of_warp;
        sync();
        return values;
    }
};

// The members share the numbers below `count`. The loop stays rolled, to keep the code short.
template <class Team, class Visit>
__device__ void for_each(Team team, int count, Visit visit) {
#pragma unroll 1
    for (int i = team.rank(); i < count; i += team.size()) visit(i);
}

// For memory that other threads may write at the same time, where any of their values will do.
template <class T>
__device__ volatile T& contested(T& cell) {
    return cell;
}

// Shared memory has no 64-bit atomic add, so add two words and carry. The sum is right at the end.
// This is what to add to the high word, given what the low one held before its own addition.
__device__ unsigned high_word(i64 amount, unsigned low_before) {
    return ((u64)amount + low_before) >> 32;
}

__device__ void add_to_cell(i64& cell, i64 amount) {
    unsigned* words = reinterpret_cast<unsigned*>(&cell);
    const unsigned high = high_word(amount, atomicAdd(words, (unsigned)amount));
    if (high) atomicAdd(words + 1, high);
}

__device__ u64* as_unsigned(i64& cell) { return reinterpret_cast<u64*>(&cell); }

__device__ void add_to_global(i64& cell, i64 amount) {
    if (amount) atomicAdd(as_unsigned(cell), (u64)amount);
}

// Sort (key, tag) pairs. In this form of the bitonic network every comparison is ascending, so
// the count need not be a power of two.
template <class Team>
__device__ void sort_pairs(Team team, Span<i64> keys, Span<int> tags, int count) {
    team.sync();
    for (i64 run = 2; run / 2 < count; run *= 2) {
        for (int step = run / 2; step; step /= 2) {
#pragma unroll 1
            for (int pair = team.rank();; pair += team.size()) {
                const int i = 2 * pair - (pair & (step - 1));
                const int other = step == run / 2 ? i ^ (int)(run - 1) : i ^ step;
                if (i >= count) break;
                if (other >= count) continue;
                const i64 key = keys[i], other_key = keys[other];
                const int tag = tags[i], other_tag = tags[other];
                if (other_key < key || (other_key == key && other_tag < tag)) {
                    keys[i] = other_key, keys[other] = key;
                    tags[i] = other_tag, tags[other] = tag;
                }
            }
            team.sync();
        }
    }
}

// The last of `count` things whose `start_of` is at most `number`.
template <class Number, class StartOf>
__device__ int find_owner(int count, Number number, StartOf start_of) {
    int owner = 0;
    for (int span = count; span > 1; span -= span / 2)
        if (start_of(owner + span / 2) <= number) owner += span / 2;
    return owner;
}

// A run of one node's entries.
struct Tile {
    int start, stop;

    __device__ Tile(i64 number, i64 size, int n_rows)
        : start(least<i64>(number * size, n_rows)), stop(least<i64>(start + size, n_rows)) {}
};
