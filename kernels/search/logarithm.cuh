// Logarithms and powers from + - * / alone, since each device's own library rounds in its own way.
// They have no branches, so the host makes vectors of them.
#pragma once
#include "../common.cuh"

constexpr double LOG_OF_2 = 0.6931471805599453;

template <class To, class From> __device__ inline To with_bits_of(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// The natural logarithm of a positive number, to about an ulp or two.
__device__ inline double logarithm(double x) {
    constexpr u64 ONE = 0x3ff0000000000000, ROOT_OF_HALF = 0x3fe6a09e667f3bcd;
    constexpr u64 TWO_TO_52 = 0x4330000000000000;
    // x is 2^exponent * rest, with the rest between the roots of a half and of 2.
    const u64 bits = with_bits_of<u64>(x), biased = (bits + (ONE - ROOT_OF_HALF)) >> 52;
    const double rest = with_bits_of<double>(bits - (biased << 52) + ONE);
    const double exponent = with_bits_of<double>(TWO_TO_52 | biased) - (0x1p52 + 1023);
    // The series of 2 artanh(s).
    const double s = (rest - 1) / (rest + 1), z = s * s, w = z * z;
    const double odd = 1.0 / 3 + w * (1.0 / 7 + w * (1.0 / 11 + w * (1.0 / 15 + w * (1.0 / 19))));
    const double even = 1.0 / 5 + w * (1.0 / 9 + w * (1.0 / 13 + w * (1.0 / 17 + w * (1.0 / 21))));
    return exponent * LOG_OF_2 + 2 * (s + s * (z * odd + w * even));
}

__device__ inline double two_to(int exponent) {
    return with_bits_of<double>(u64(exponent + 1023) << 52);
}

// The exponent of the least power of two that is above a positive number.
__device__ inline int exponent_above(double x) { return int(with_bits_of<u64>(x) >> 52) - 1022; }

// For x from 0 to 700.
__device__ inline double exponential(double x) {
    const int doublings = int(x / LOG_OF_2 + 0.5);
    const double rest = x - doublings * LOG_OF_2;
    double sum = 1;
    for (int order = 14; order > 0; --order) sum = 1 + sum * rest / order;
    return sum * two_to(doublings);
}
