// What the declarations that source.py generates stand on.

typedef long long i64;
typedef unsigned long long u64;

#ifndef CHECK_INDEX  // the host emulation checks every index, and has its own shared memory
#define CHECK_INDEX(index, size)
extern __shared__ __align__(16) i64 dynamic_shared[];
__device__ void prefetch(const void* address) { asm("prefetch.global.L2 [%0];" ::"l"(address)); }
#endif

template <class T>
struct Span {
    T* data;
    i64 size;

    __device__ T& operator[](i64 index) const {
        CHECK_INDEX(index, size);
        return data[index];
    }
    __device__ Span part(i64 first, i64 count) const {
        CHECK_INDEX(first + count, size + 1);
        return {data + first, count};
    }
    template <class Other>
    __device__ Span<Other> as() const {
        return {reinterpret_cast<Other*>(data), size * (i64)sizeof(T) / (i64)sizeof(Other)};
    }
};

// A struct argument stays in constant memory even though helpers take it by reference.
#define ARGUMENT const __grid_constant__
