// The sums over each label of the input's own values. Each source's `levels` are its labels.
#include "../pixels/source.cuh"
#include "gather.cuh"

template <class Row, class Add>
__device__ inline void gather_values(const Source &source, Row *table, Add add) {
    const Block slice{reinterpret_cast<int *>(source.levels), 1, source.height, source.width};
    const Ignored none{};
    Reader reader(source, none);
    gather(slice, table,
           [&](Row &own, int label, int, int y, int x) { add(own, label, reader.grey(y, x)); });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    add_extremes(const __grid_constant__ Batch<Source> batch, Extremes *table) {
    gather_values(batch.strips[blockIdx.y], table,
                  [](Extremes &own, int, double value) { own.add(value); });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    add_intensities(const __grid_constant__ Batch<Source> batch, Intensity *table,
                    const double *rulers) {
    gather_values(batch.strips[blockIdx.y], table, [&](Intensity &own, int label, double value) {
        own.add(value, rulers + 2 * i64(label - 1));
    });
}
