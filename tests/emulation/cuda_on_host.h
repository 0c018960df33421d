// Runs CUDA kernels on the host, a block at a time, each thread a fiber.
//
// A lane runs until it must meet others, and a warp until it must meet the block. Both go first in
// an order that changes from block to block, so a missing barrier shows as a wrong result. Shared
// memory starts as garbage. Every span index is checked. A missing atomic takes races.h to show.

#undef _FORTIFY_SOURCE  // it forbids a longjmp to another stack
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <functional>
#include <utility>

#define __device__ inline
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("shared_memory"), aligned(16)))
#define CHECK_INDEX(index, size) host::check_index(index, size)

struct Index {
    unsigned x, y;
};
static Index threadIdx, blockIdx, blockDim, gridDim;
extern char __start_shared_memory[], __stop_shared_memory[];

alignas(16) static long long dynamic_shared[1 << 15];

namespace host {

enum Wait { READY, FOR_WARP, FOR_BLOCK, DONE };
constexpr int MOST_THREADS = 1024, STACK_BYTES = 1 << 16;

struct Fiber {
    jmp_buf state;
    Wait wait;
    unsigned exchanges, n_syncs, n_block_syncs;
    bool exists;
};
static Fiber fibers[MOST_THREADS];
static jmp_buf scheduler;
static std::function<void()> body;
static const char* fault;
static unsigned long long mailboxes[2][MOST_THREADS];
static unsigned turn, n_blocks, first_block;  // the last is that of this launch

[[gnu::noinline]] static void wait(Wait reason) {
    fibers[threadIdx.x].wait = reason;
    if (!_setjmp(fibers[threadIdx.x].state)) _longjmp(scheduler, 1);
}

[[noreturn, gnu::noinline]] static void fail(const char* message) {
    fault = message;
    _longjmp(scheduler, 1);
}

inline void check_index(unsigned long long index, unsigned long long size) {
    if (index >= size) fail("index out of bounds");
}

static void serve() {
    for (;; wait(DONE)) body();
}

[[gnu::noinline]] static void resume(unsigned thread) {
    static char stacks[MOST_THREADS][STACK_BYTES];
    static ucontext_t context;
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (fibers[thread].exists) _longjmp(fibers[thread].state, 1);
    fibers[thread].exists = true;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, STACK_BYTES};
    makecontext(&context, serve, 0);
    setcontext(&context);
}

static Wait run_warp(unsigned first) {
    Wait wait;
    do {
        const unsigned flip = ++turn * 2654435761u >> 27;
        for (unsigned lane = 0; lane < 32 && !fault; ++lane) resume(first + (lane ^ flip));
        wait = fibers[first].wait;
        for (unsigned lane = 0; lane < 32 && !fault; ++lane)
            if (fibers[first + lane].wait != wait) fault = "the lanes of a warp parted ways";
    } while (wait == FOR_WARP && !fault);
    return wait;
}

static void run_block(unsigned n_dynamic_bytes) {
    memset(dynamic_shared, 0xA5, n_dynamic_bytes + 64);
    memset(__start_shared_memory, 0xA5, __stop_shared_memory - __start_shared_memory);
    const unsigned n_warps = blockDim.x / 32;
    for (Fiber* fiber = fibers; fiber < fibers + blockDim.x; ++fiber)
        fiber->exchanges = fiber->n_syncs = fiber->n_block_syncs = 0;
    ++n_blocks;
    for (unsigned n_waiting = n_warps; n_waiting && !fault;) {
        const bool is_backward = ++turn * 2654435761u >> 31;
        n_waiting = 0;
        for (unsigned warp = 0; warp < n_warps && !fault; ++warp)
            n_waiting += run_warp(32 * (is_backward ? n_warps - 1 - warp : warp)) == FOR_BLOCK;
        if (n_waiting % n_warps && !fault) fault = "a warp left while others waited at a barrier";
    }
    for (unsigned byte = n_dynamic_bytes; byte < n_dynamic_bytes + 64; ++byte)
        if (((unsigned char*)dynamic_shared)[byte] != 0xA5) fault = "shared memory was overrun";
}

template <class... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<Parameters*>(arguments[I])...);
}

// Returns what went wrong, or null.
template <class... Parameters>
const char* launch(void (*kernel)(Parameters...), const unsigned* shape, void** arguments) {
    gridDim = {shape[0], shape[1]}, blockDim = {shape[2], 1}, fault = nullptr;
    first_block = n_blocks + 1;
    body = [=] {
        call(kernel, arguments, std::index_sequence_for<Parameters...>());
    };
    const bool is_backward = ++turn * 2654435761u >> 31;
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
        for (unsigned x = 0; x < gridDim.x && !fault; ++x) {
            blockIdx.x = is_backward ? gridDim.x - 1 - x : x;
            run_block(shape[3]);
        }
    if (fault)
        for (Fiber& fiber : fibers) fiber.exists = false;
    return fault;
}

// Post a value, and return the warp's 32 once all have.
template <class T>
const unsigned long long* exchange(unsigned mask, T value) {
    if (mask != 0xffffffffu) fail("only full warp masks are emulated");
    unsigned long long* box = mailboxes[fibers[threadIdx.x].exchanges++ & 1];
    box[threadIdx.x] = 0;
    memcpy(&box[threadIdx.x], &value, sizeof value);
    wait(FOR_WARP);
    return box + (threadIdx.x & ~31u);
}

template <class To, class From>
To bits_as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace host

inline void __syncthreads() {
    host::wait(host::FOR_BLOCK);
    ++host::fibers[threadIdx.x].n_block_syncs;
}
inline void __syncwarp() {
    host::wait(host::FOR_WARP);
    ++host::fibers[threadIdx.x].n_syncs;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
    return host::bits_as<T>(host::exchange(mask, value)[lane & 31]);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip) {
    return __shfl_sync(mask, value, (threadIdx.x & 31) ^ flip);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int step) {
    const int lane = threadIdx.x & 31;
    return __shfl_sync(mask, value, lane < step ? lane : lane - step);
}
inline unsigned __ballot_sync(unsigned mask, bool flag) {
    const unsigned long long* flags = host::exchange(mask, flag);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; ++lane) bits |= flags[lane] << lane;
    return bits;
}

inline unsigned __match_any_sync(unsigned mask, unsigned value) {
    const unsigned long long* values = host::exchange(mask, value);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; ++lane) bits |= unsigned(values[lane] == value) << lane;
    return bits;
}

template <class T>
T atomicAdd(volatile T* cell, T amount) {
    const T old = *cell;
    *cell = old + amount;
    return old;
}
template <class T>
T atomicMax(volatile T* cell, T value) {
    const T old = *cell;
    *cell = value > old ? value : old;
    return old;
}
inline void prefetch(const void*) {}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline float __uint_as_float(unsigned bits) { return host::bits_as<float>(bits); }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline long long __double_as_longlong(double value) { return host::bits_as<long long>(value); }
inline double __longlong_as_double(long long bits) { return host::bits_as<double>(bits); }
