// The searches for the entropies.
#define ENTROPY
#define VARIANT " ENTROPY"
#include "search.h"

namespace {
#include "../../kernels/search/weights.cu"
}
