// Depth softmax, geometry and pooling in one pass. See ops/lift_pool.py.
#include "real.cuh"

// Sums are integers, so that the order of the atomic additions cannot change a result.
constexpr float FIXED_POINT = 1 << 28;

// Rounds step by step as NumPy does, so that both put every point in the same cell.
__device__ float project(const float* m, float column, float row, float depth) {
  const float ray = __fadd_rn(__fadd_rn(__fmul_rn(m[0], column), __fmul_rn(m[1], row)), m[2]);
  return __fadd_rn(__fmul_rn(ray, depth), m[3]);
}

// A block takes ROWS pixels of one image column. At one depth these stand above each other, mostly
// in one cell, so they are summed in a register and need a single atomic addition.
extern "C" __global__ void splat(const Real* depth_logits, const Real* context,
                                 const float* cell_from_frustum, const float* depths, int all_rows,
                                 int cells_x, int cells_y, unsigned long long* sums) {
  __shared__ float weight[ROWS][BINS], feature[ROWS][CHANNELS];
  __shared__ int cell[ROWS][BINS];
  const int column = blockIdx.x, top = blockIdx.y * ROWS, rows = min(ROWS, all_rows - top);
  const float* m = cell_from_frustum + blockIdx.z * 12;
  const int lane = threadIdx.x % 32;

  for (int row = threadIdx.x / 32; row < rows; row += blockDim.x / 32) {
    const int pixel = (blockIdx.z * all_rows + top + row) * gridDim.x + column;
    const Real* logits = depth_logits + pixel * BINS;
    float peak = -3e38f, total = 0;
    for (int bin = lane; bin < BINS; bin += 32) peak = fmaxf(peak, logits[bin]);
    for (int s = 16; s; s /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, s));
    for (int bin = lane; bin < BINS; bin += 32) total += weight[row][bin] = expf(logits[bin] - peak);
    for (int s = 16; s; s /= 2) total += __shfl_xor_sync(~0u, total, s);
    for (int c = lane; c < CHANNELS; c += 32)
      feature[row][c] = context[pixel * CHANNELS + c] * (FIXED_POINT / total);
    for (int bin = lane; bin < BINS; bin += 32) {
      const float x = project(m, column, top + row, depths[bin]);
      const float y = project(m + 4, column, top + row, depths[bin]);
      const float z = project(m + 8, column, top + row, depths[bin]);
      const bool inside = x > -1 && x < cells_x && y > -1 && y < cells_y && z > -1 && z < 1;
      cell[row][bin] = inside ? int(y) * cells_x + int(x) : -1;
    }
  }
  __syncthreads();

  for (int task = threadIdx.x; task < BINS * CHANNELS; task += blockDim.x) {
    const int bin = task / CHANNELS, c = task % CHANNELS;
    int target = cell[0][bin];
    float sum = 0;
    for (int row = 0; row < rows; ++row) {
      sum += weight[row][bin] * feature[row][c];
      const int next = row + 1 < rows ? cell[row + 1][bin] : -2;
      if (next == target) continue;
      if (target >= 0) atomicAdd(sums + target * CHANNELS + c, __float2ll_rn(sum));
      target = next, sum = 0;
    }
  }
}

// Also clears the sums for the next frame.
extern "C" __global__ void collect(long long* sums, int count, Real* pooled) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  pooled[i] = sums[i] / FIXED_POINT;
  sums[i] = 0;
}
