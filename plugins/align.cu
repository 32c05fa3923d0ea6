// These kernels save BEV features and warp them by ego motion. See ops/bev/align.py.
#include "real.cuh"

// A cell's channels are split into PACKS packs of PACK values, and a thread moves one pack.
struct alignas(sizeof(Real) * PACK < 16 ? sizeof(Real) * PACK : 16) Pack {
  Real values[PACK];
};

// Copies the current map over the saved map whose index is slots[0].
extern "C" __global__ void save(const Pack* current, const int* slots, int width, int height,
                                Pack* saved) {
  const size_t index = blockIdx.x * blockDim.x + threadIdx.x;
  const size_t packs_per_map = width * height * PACKS;
  if (index < packs_per_map) saved[slots[0] * packs_per_map + index] = current[index];
}

// Samples each frame's saved map bilinearly at the current cells, and stacks the frames along the
// channels. Blocks run along x over the packs of a map, and along y over the frames.
extern "C" __global__ void align(const Pack* saved, const int* slots,
                                 const float* saved_from_current, int width, int height,
                                 Pack* stacked) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int frame = blockIdx.y;
  const int cell = index / PACKS;
  const int pack = index % PACKS;
  const int row = cell / width;
  const int column = cell % width;
  if (row >= height) return;

  const Pack* map = saved + size_t(slots[frame]) * width * height * PACKS + pack;
  const float* transform = saved_from_current + frame * 6;
  const float x = transform[0] * column + transform[1] * row + transform[2];
  const float y = transform[3] * column + transform[4] * row + transform[5];

  float sum[PACK] = {};
  for (int corner = 0; corner < 4; ++corner) {
    const float corner_x = floorf(x) + corner % 2;
    const float corner_y = floorf(y) + corner / 2;
    const float weight = (1 - fabsf(x - corner_x)) * (1 - fabsf(y - corner_y));
    if (!(corner_x >= 0 && corner_x < width && corner_y >= 0 && corner_y < height && weight > 0))
      continue;
    const Pack sample = map[(int(corner_y) * width + int(corner_x)) * PACKS];
    for (int channel = 0; channel < PACK; ++channel)
      sum[channel] += weight * sample.values[channel];
  }

  Pack result;
  for (int channel = 0; channel < PACK; ++channel) result.values[channel] = sum[channel];
  stacked[(cell * gridDim.y + frame) * PACKS + pack] = result;
}
