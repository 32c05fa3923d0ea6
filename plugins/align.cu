// Saves BEV features and warps them by ego motion. See ops/align.py.
#include "real.cuh"

// A cell's channels are PACKS packs, and a thread moves one.
struct alignas(sizeof(Real) * PACK < 16 ? sizeof(Real) * PACK : 16) Pack {
  Real values[PACK];
};

extern "C" __global__ void save(const Pack* current, const int* slots, int width, int height,
                                Pack* saved) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x, size = width * height * PACKS;
  if (i < size) saved[slots[0] * size + i] = current[i];
}

extern "C" __global__ void align(const Pack* saved, const int* slots,
                                 const float* saved_from_current, int width, int height,
                                 Pack* stacked) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, frame = blockIdx.y;
  const int cell = i / PACKS, pack = i % PACKS, row = cell / width, column = cell % width;
  if (row >= height) return;
  const Pack* map = saved + size_t(slots[frame]) * width * height * PACKS + pack;
  const float* m = saved_from_current + frame * 6;
  const float x = m[0] * column + m[1] * row + m[2], y = m[3] * column + m[4] * row + m[5];

  float sum[PACK] = {};
  for (int corner = 0; corner < 4; ++corner) {
    const float ix = floorf(x) + corner % 2, iy = floorf(y) + corner / 2;
    const float weight = (1 - fabsf(x - ix)) * (1 - fabsf(y - iy));
    if (!(ix >= 0 && ix < width && iy >= 0 && iy < height && weight > 0)) continue;
    const Pack sample = map[(int(iy) * width + int(ix)) * PACKS];
    for (int c = 0; c < PACK; ++c) sum[c] += weight * sample.values[c];
  }
  Pack result;
  for (int c = 0; c < PACK; ++c) result.values[c] = sum[c];
  stacked[(cell * gridDim.y + frame) * PACKS + pack] = result;
}
