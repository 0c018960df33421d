// Logarithms and exponentials from arithmetic alone, since libraries differ in the last place.

__device__ double series_log2(double x) {
    const i64 bits = __double_as_longlong(x), exponent = (bits - ROOT_HALF_BITS) >> 52;
    const double near_one = __longlong_as_double(bits - exponent * (1LL << 52));
    const double ratio = (near_one - 1) / (near_one + 1), square = ratio * ratio;
    double series = 1.0 / 19;
#pragma unroll
    for (int odd = 17; odd > 0; odd -= 2) series = series * square + 1.0 / odd;
    return exponent + TWO_OVER_LN2 * ratio * series;
}

__device__ double series_exp(double x) {
    x = x > -MOST_LOG ? x : -MOST_LOG;
    x = x < MOST_LOG ? x : MOST_LOG;
    const double exponent = rint(x * (1 / LN2)), rest = x - exponent * LN2;
    double series = 0, factorial = 39916800;
#pragma unroll
    for (int order = 11; order >= 0; factorial /= most(order--, 1))
        series = series * rest + 1 / factorial;
    return series * power_of_two((int)exponent);
}
