// Raw values of any type and layout, read as doubles.

__device__ double infinite() { return __longlong_as_double(0x7ff0000000000000LL); }
__device__ double not_a_number() { return __longlong_as_double(0x7ff8000000000000LL); }
__device__ int bit_length(i64 word) { return 64 - __clzll(word); }

__device__ double power_of_two(int exponent) {
    return __longlong_as_double((i64)(least(most(exponent, -1022), 1023) + 1023) << 52);
}

__device__ i64 ordered_key(double value) {
    const i64 bits = value == 0 ? 0 : __double_as_longlong(value);
    return value == value ? bits ^ ((bits >> 63) & MISSING_KEY) : MISSING_KEY;
}

__device__ double key_value(i64 key) {
    return __longlong_as_double(key ^ ((key >> 63) & MISSING_KEY));
}

// By integer arithmetic, since CuPy's -ftz would flush a float's subnormals in a conversion.
__device__ double narrow_float(unsigned bits, int exponent_bits, int fraction_bits) {
    const int top = (1 << exponent_bits) - 1;
    const int exponent = (bits >> fraction_bits) & top;
    const int fraction = bits & ((1u << fraction_bits) - 1);
    const int whole = exponent ? fraction | (1 << fraction_bits) : fraction;
    double magnitude = whole * power_of_two(most(exponent, 1) - (top >> 1) - fraction_bits);
    if (exponent == top) magnitude = fraction ? not_a_number() : infinite();
    return (bits >> (exponent_bits + fraction_bits)) & 1 ? -magnitude : magnitude;
}

// A row's place among a sparse column's stored values, or -1.
__device__ i64 find_stored(const Column& column, i64 row) {
    const int* rows = (const int*)column.rows_address;
    const int first = find_owner(column.n_stored, row, [&](int i) { return rows[i]; });
    return column.n_stored && rows[first] == row ? first : -1;
}

__device__ double read_value(const Column& column, i64 row) {
    typedef const unsigned char* Bytes;
    if (column.mask_address && *(Bytes)(column.mask_address + row * column.mask_stride))
        return not_a_number();
    if (column.n_stored >= 0 && (row = find_stored(column, row)) < 0) return 0;
    const i64 where = column.address + row * column.stride;
    const int size = column.size;
    const bool is_direct = !column.is_swapped && (where & (size - 1)) == 0;
    u64 bits = 0;
    if (is_direct && size == 4) {
        bits = *(const unsigned*)where;
        if (column.storage == FLOAT32 && bits & 0x7f800000) return __uint_as_float(bits);
    } else if (is_direct && size == 8) {
        bits = *(const u64*)where;
    } else {
#pragma unroll 1
        for (int byte = 0; byte < size; ++byte)
            bits |= (u64)((Bytes)where)[byte] << 8 * (column.is_swapped ? size - 1 - byte : byte);
    }
    if (column.storage == SIGNED || column.storage == INT32 || column.storage == INT64)
        return (double)((i64)(bits << (64 - 8 * size)) >> (64 - 8 * size));
    if (column.storage == UNSIGNED || column.storage == UINT8) return (double)bits;
    if (size == 8) return __longlong_as_double(bits);
    return size == 4 ? narrow_float(bits, 8, 23) : narrow_float(bits, 5, 10);
}

// A thread for each value.
extern "C" __global__ void read_values(ARGUMENT Reading reading) {
    const i64 i = thread_number(), n_rows = reading.rows.size;
    if (i < reading.values.size)
        reading.values[i] = read_value(reading.columns[i / n_rows], reading.rows[i % n_rows]);
}
