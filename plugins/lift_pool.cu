// These kernels do the depth softmax, the geometry and the pooling. See ops/bev/lift_pool.py.
#include "real.cuh"

// Sums are integers, so that the order of the atomic additions cannot change a result.
constexpr float FIXED_POINT = 1 << 28;

// Applies one line of `cell_from_frustum` to a pixel at a depth. It rounds step by step as NumPy
// does, so that both put every point in the same cell.
__device__ float project(const float* line, float column, float row, float depth) {
  const float sum = __fadd_rn(__fmul_rn(line[0], column), __fmul_rn(line[1], row));
  const float ray = __fadd_rn(sum, line[2]);
  return __fadd_rn(__fmul_rn(ray, depth), line[3]);
}

// Adds each pixel's features to the cells along its ray, weighted by the softmax of its depth.
//
// A block takes ROWS pixels of one image column. At one depth these stand above each other, mostly
// in one cell, so they are summed in a register and need a single atomic addition. Blocks run
// along x over the columns, along y over the rows, and along z over the cameras.
extern "C" __global__ void splat(const Real* depth_logits, const Real* context,
                                 const float* cell_from_frustum, const float* depths, int all_rows,
                                 int cells_x, int cells_y, unsigned long long* sums) {
  __shared__ float weight[ROWS][BINS];
  __shared__ float feature[ROWS][CHANNELS];
  __shared__ int cell[ROWS][BINS];
  const int column = blockIdx.x;
  const int top = blockIdx.y * ROWS;
  const int rows = min(ROWS, all_rows - top);
  const float* matrix = cell_from_frustum + blockIdx.z * 12;
  const int thread_in_warp = threadIdx.x % 32;

  // First, a warp for each pixel finds its weights, its features and its cells.
  for (int row = threadIdx.x / 32; row < rows; row += blockDim.x / 32) {
    const int pixel = (blockIdx.z * all_rows + top + row) * gridDim.x + column;
    const Real* logits = depth_logits + pixel * BINS;

    float peak = -3e38f;
    float total = 0;
    for (int bin = thread_in_warp; bin < BINS; bin += 32) peak = fmaxf(peak, logits[bin]);
    for (int step = 16; step; step /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, step));
    for (int bin = thread_in_warp; bin < BINS; bin += 32) {
      const float exponential = expf(logits[bin] - peak);
      weight[row][bin] = exponential;
      total += exponential;
    }
    for (int step = 16; step; step /= 2) total += __shfl_xor_sync(~0u, total, step);

    // The softmax's division is applied to the features, along with the fixed-point scale.
    for (int channel = thread_in_warp; channel < CHANNELS; channel += 32)
      feature[row][channel] = context[pixel * CHANNELS + channel] * (FIXED_POINT / total);

    for (int bin = thread_in_warp; bin < BINS; bin += 32) {
      const float x = project(matrix, column, top + row, depths[bin]);
      const float y = project(matrix + 4, column, top + row, depths[bin]);
      const float z = project(matrix + 8, column, top + row, depths[bin]);
      const bool inside = x > -1 && x < cells_x && y > -1 && y < cells_y && z > -1 && z < 1;
      cell[row][bin] = inside ? int(y) * cells_x + int(x) : -1;
    }
  }
  __syncthreads();

  // Then, a thread for each bin and channel sums each run of rows that share a cell.
  for (int task = threadIdx.x; task < BINS * CHANNELS; task += blockDim.x) {
    const int bin = task / CHANNELS;
    const int channel = task % CHANNELS;
    int target = cell[0][bin];
    float sum = 0;
    for (int row = 0; row < rows; ++row) {
      sum += weight[row][bin] * feature[row][channel];
      const int next = row + 1 < rows ? cell[row + 1][bin] : -2;  // No cell is -2, so the run ends.
      if (next == target) continue;
      if (target >= 0) atomicAdd(sums + target * CHANNELS + channel, __float2ll_rn(sum));
      target = next;
      sum = 0;
    }
  }
}

// Converts the fixed-point sums to the pooled features, and clears them for the next frame.
extern "C" __global__ void collect(long long* sums, int count, Real* pooled) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  pooled[index] = sums[index] / FIXED_POINT;
  sums[index] = 0;
}
