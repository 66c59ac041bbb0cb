// The constants of preparation; gpuseg/method/preparation.py explains them.
#pragma once
#include "../numbers.cuh"

constexpr int FULL = 65535;
constexpr int EMPTY = -1;  // A pixel that is left out, or a cell with no pixel to go by.
constexpr int OCTAVES = 7, RIDGE_BITS = 3, CONTRAST_BITS = 8, WIDE = 6, GAMMA_STEPS = 4096;
constexpr int RIDGE_BINS = (17 - RIDGE_BITS) << RIDGE_BITS;
constexpr int CONTRAST_BINS = (17 - CONTRAST_BITS) << CONTRAST_BITS;
constexpr int EDGE_SHIFT = 7, EDGE_BINS = 512, FAINTEST_EDGE = 20 << EDGE_SHIFT;
constexpr int MOST_REACH = 8, MOST_FINE_REACH = 16, GROUND_REACH = 3;
constexpr int SOLID_BRIGHT =
    150;  // Per cent of the typical contrast above the wide opening: a colony.

enum SolidMark { NO_SOLID, DOUBTFUL, SURE, LETTERED };
