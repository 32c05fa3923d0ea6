// Suppresses upright boxes greedily. See ops/regions/box_nms.py.
//
// A box is a float4 of x1, y1, x2 and y2. `indices` names the best k boxes of each list, or is -1.
#include "greedy.cuh"
#include "points.cuh"

__device__ float area_of(float4 box) { return (box.z - box.x) * (box.w - box.y); }

// Fills each list's matrix of bits, in which bit j of row i says that box i would suppress box j. A
// block fills 32 rows, with a thread for each column.
extern "C" __global__ void __launch_bounds__(1024)
    compare(const float4* boxes, int per_example, const int* indices, int k, float least_side,
            float max_iou, unsigned* suppresses) {
  __shared__ float4 rows[32];
  const int list = blockIdx.z * gridDim.y + blockIdx.y;
  const int first_row = 32 * blockIdx.x;
  const int column = threadIdx.x;
  indices += list * k;
  boxes += blockIdx.z * per_example;
  if (indices[first_row] < 0) return;

  // A box that is missing or too small becomes empty, and so suppresses nothing.
  float4 box = column < k && indices[column] >= 0 ? boxes[indices[column]] : float4{};
  if (!(box.z - box.x >= least_side && box.w - box.y >= least_side)) box = {};
  if (column / 32 == blockIdx.x) rows[column % 32] = box;
  __syncthreads();

  // A warp makes one word of each row, and its thread n keeps that of row n.
  unsigned word = 0;
  for (int row = 0; row < 32 && column / 32 >= blockIdx.x; ++row) {
    const float4 other = rows[row];
    const float width = fmaxf(fminf(box.z, other.z) - fmaxf(box.x, other.x), 0);
    const float height = fmaxf(fminf(box.w, other.w) - fmaxf(box.y, other.y), 0);
    const float intersection = width * height;
    const bool hit = column > first_row + row &&
                     intersection > max_iou * (area_of(box) + area_of(other) - intersection);
    const unsigned hits = __ballot_sync(ALL_LANES, hit);
    if (row == column % 32) word = hits;
  }
  if (first_row + column % 32 < k)
    suppresses[(1ll * list * k + first_row + column % 32) * gridDim.x + column / 32] = word;
}

// Writes the score of each box that survives and is large enough, and minus infinity for the
// others. Each list has a warp.
extern "C" __global__ void sweep(const float4* boxes, const float* scores, int per_example,
                                 const int* indices, int k, float least_side,
                                 const unsigned* suppresses, float* kept_scores) {
  const int list = blockIdx.z * gridDim.y + blockIdx.y;
  const int words = (k + 31) / 32;
  indices += list * k;
  kept_scores += list * k;
  boxes += blockIdx.z * per_example;
  scores += blockIdx.z * per_example;

  int count = 0;
#pragma unroll 8
  for (int i = threadIdx.x; i < k; i += 32) {
    count += indices[i] >= 0;
    kept_scores[i] = -INFINITE;
  }
  const auto report = [&](int i, bool survived) {
    const float4 box = boxes[indices[i]];
    if (survived && box.z - box.x >= least_side && box.w - box.y >= least_side)
      kept_scores[i] = scores[indices[i]];
  };
  sweep_greedily(suppresses + 1ll * list * k * words, words, warp_sum(count), report);
}

// Writes the output rows of the boxes at the `best` places, among the `listed` places of all of an
// image's lists. Each row has a thread.
extern "C" __global__ void pick(const float4* boxes, int per_example, const int* indices,
                                const float* kept_scores, int listed, int k, const int* best,
                                int wanted, float* picked) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  const int example = blockIdx.y;
  if (row >= wanted) return;
  const int place = best[example * wanted + row];
  const float4 box =
      place < 0 ? float4{} : boxes[example * per_example + indices[example * listed + place]];

  picked += 7 * (example * wanted + row);
  picked[0] = place < 0 ? -1 : example;
  picked[1] = box.x;
  picked[2] = box.y;
  picked[3] = box.z;
  picked[4] = box.w;
  picked[5] = place < 0 ? 0 : kept_scores[example * listed + place];
  picked[6] = place < 0 ? 0 : place / k;
}
