// The first valid pixels of a shuffled order, listed row by row. See ops/sample_pixels.py.
#include "warp.cuh"

// Each block has a run of pixels, and one count in each array of counts.
__device__ int counted_before(const int* counts, int block) {
  int sum = 0;
  for (int i = threadIdx.x; i < block; i += blockDim.x) sum += counts[blockIdx.y * gridDim.x + i];
  return block_sum(sum);
}

extern "C" __global__ void count_valid(const int* valid, const int* order, int pixels,
                                       int* valid_counts, int* taken_counts) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, block = blockIdx.y * gridDim.x + blockIdx.x;
  const int count = __syncthreads_count(i < pixels && valid[blockIdx.y * pixels + order[i]]);
  if (threadIdx.x == 0) valid_counts[block] = count, taken_counts[block] = 0;
}

extern "C" __global__ void take(const int* valid, const int* order, int pixels, int wanted,
                                const int* valid_counts, int* taken_counts, int* taken) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, pixel = i < pixels ? order[i] : 0;
  const bool usable = i < pixels && valid[blockIdx.y * pixels + pixel];
  const int rank = counted_before(valid_counts, blockIdx.x) + block_sum_before(usable);
  if (i < pixels) taken[blockIdx.y * pixels + pixel] = usable && rank < wanted;
  if (usable && rank < wanted) atomicAdd(taken_counts + blockIdx.y * gridDim.x + pixel / blockDim.x, 1);
}

extern "C" __global__ void list(const int* taken, int pixels, int wanted, const int* taken_counts,
                                int* chosen, int* distinct) {
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  const bool mine = pixel < pixels && taken[blockIdx.y * pixels + pixel];
  const int total = counted_before(taken_counts, gridDim.x);
  const int rank = counted_before(taken_counts, blockIdx.x) + block_sum_before(mine);
  if (pixel == 0) distinct[blockIdx.y] = total;
  if (mine || (pixel == 0 && !total))
    for (int slot = rank; slot < wanted; slot += max(total, 1)) chosen[blockIdx.y * wanted + slot] = pixel;
}
