// Takes the first valid pixels of a shuffled order, and lists them row by row.
// See ops/points/sample_pixels.py.
//
// Each pixel has a thread. Each block has a run of pixels, and one count in each array of counts.
#include "warp.cuh"

// Returns the sum of this image's counts before that of `block`. The whole block must call it.
__device__ int counted_before(const int* counts, int block) {
  int sum = 0;
  for (int i = threadIdx.x; i < block; i += blockDim.x) sum += counts[blockIdx.y * gridDim.x + i];
  return block_sum(sum);
}

// Counts the valid pixels in each block's run of the shuffled order, and clears `taken_counts`.
extern "C" __global__ void count_valid(const int* valid, const int* order, int pixels,
                                       int* valid_counts, int* taken_counts) {
  const int place = blockIdx.x * blockDim.x + threadIdx.x;
  const int block = blockIdx.y * gridDim.x + blockIdx.x;
  const bool usable = place < pixels && valid[blockIdx.y * pixels + order[place]];
  const int count = __syncthreads_count(usable);
  if (threadIdx.x == 0) {
    valid_counts[block] = count;
    taken_counts[block] = 0;
  }
}

// Marks the first `wanted` valid pixels of the order, and counts them for each run of the image.
extern "C" __global__ void take(const int* valid, const int* order, int pixels, int wanted,
                                const int* valid_counts, int* taken_counts, int* taken) {
  const int place = blockIdx.x * blockDim.x + threadIdx.x;
  const int pixel = place < pixels ? order[place] : 0;
  const bool usable = place < pixels && valid[blockIdx.y * pixels + pixel];
  const int rank = counted_before(valid_counts, blockIdx.x) + block_sum_before(usable);
  if (place < pixels) taken[blockIdx.y * pixels + pixel] = usable && rank < wanted;
  if (usable && rank < wanted)
    atomicAdd(taken_counts + blockIdx.y * gridDim.x + pixel / blockDim.x, 1);
}

// Lists the marked pixels in rising order, and repeats them until there are `wanted`. If none is
// marked, pixel 0 fills the list.
extern "C" __global__ void list(const int* taken, int pixels, int wanted, const int* taken_counts,
                                int* chosen, int* distinct) {
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  const bool marked = pixel < pixels && taken[blockIdx.y * pixels + pixel];
  const int total = counted_before(taken_counts, gridDim.x);
  const int rank = counted_before(taken_counts, blockIdx.x) + block_sum_before(marked);
  if (pixel == 0) distinct[blockIdx.y] = total;
  if (marked || (pixel == 0 && !total))
    for (int slot = rank; slot < wanted; slot += max(total, 1))
      chosen[blockIdx.y * wanted + slot] = pixel;
}
