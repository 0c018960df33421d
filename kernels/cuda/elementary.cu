// Logarithms and exponentials from arithmetic alone, since libraries differ in the last place.

__device__ double series_log2(double x) {
    const i64 bits = __double_as_longlong(x), exponent = (bits - ROOT_HALF_BITS) >> 52;
    const double near_one = __longlong_as_double(bits - exponent * (1LL << 52));
    const double ratio = (near_one - 1) / (near_one + 1), square = ratio * ratio;
    const double fourth = square * square;
    double even = 1.0 / 17, odd = 1.0 / 19;
#pragma unroll
    for (int divisor = 13; divisor > 0; divisor -= 4) {
        even = even * fourth + 1.0 / divisor;
        odd = odd * fourth + 1.0 / (divisor + 2);
    }
    return exponent + TWO_OVER_LN2 * ratio * (even + odd * square);
}

__device__ double series_exp(double x) {
    x = x > -MOST_LOG ? x : -MOST_LOG;
    x = x < MOST_LOG ? x : MOST_LOG;
    const double exponent = rint(x * (1 / LN2)), rest = x - exponent * LN2;
    const double square = rest * rest;
    double factorial = 3628800, even = 1 / factorial, odd = 1 / (factorial * 11);
#pragma unroll
    for (int order = 8; order >= 0; order -= 2) {
        factorial /= (order + 1) * (order + 2);
        even = even * square + 1 / factorial;
        odd = odd * square + 1 / (factorial * (order + 1));
    }
    return (even + odd * rest) * power_of_two((int)exponent);
}
