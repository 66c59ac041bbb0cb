// Lets the host compile the kernels' headers of per-pixel arithmetic, so that it has one
// definition.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#define __device__

// By value, which a vectoriser sees through more easily than std::min's references.
template <class T> inline T min(T a, T b) { return b < a ? b : a; }
template <class T> inline T max(T a, T b) { return a < b ? b : a; }
using std::abs;
using std::fabs;

#include "../kernels/numbers.cuh"
