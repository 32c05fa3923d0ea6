// Greedy suppression of upright boxes. See ops/box_nms.py.
#include "greedy.cuh"
#include "points.cuh"

__device__ float area_of(float4 box) { return (box.z - box.x) * (box.w - box.y); }

// A block for 32 rows of one list, with a thread for each column.
extern "C" __global__ void __launch_bounds__(1024)
    compare(const float4* boxes, int per_example, const int* indices, int k, float least_side,
            float max_iou, unsigned* suppresses) {
  __shared__ float4 rows[32];
  const int list = blockIdx.z * gridDim.y + blockIdx.y, first = 32 * blockIdx.x, j = threadIdx.x;
  indices += list * k, boxes += blockIdx.z * per_example;
  if (indices[first] < 0) return;
  float4 own = j < k && indices[j] >= 0 ? boxes[indices[j]] : float4{};
  if (!(own.z - own.x >= least_side && own.w - own.y >= least_side)) own = {};
  if (j / 32 == blockIdx.x) rows[j % 32] = own;
  __syncthreads();
  unsigned word = 0;
  for (int row = 0; row < 32 && j / 32 >= blockIdx.x; ++row) {
    const float4 other = rows[row];
    const float shared = fmaxf(fminf(own.z, other.z) - fmaxf(own.x, other.x), 0) *
                         fmaxf(fminf(own.w, other.w) - fmaxf(own.y, other.y), 0);
    const bool hit = j > first + row && shared > max_iou * (area_of(own) + area_of(other) - shared);
    const unsigned hits = __ballot_sync(ALL_LANES, hit);
    if (row == j % 32) word = hits;
  }
  if (first + j % 32 < k) suppresses[(1ll * list * k + first + j % 32) * gridDim.x + j / 32] = word;
}

// A warp for each list.
extern "C" __global__ void sweep(const float4* boxes, const float* scores, int per_example, const int* indices,
                                 int k, float least_side, const unsigned* suppresses, float* kept) {
  const int list = blockIdx.z * gridDim.y + blockIdx.y, words = (k + 31) / 32;
  indices += list * k, kept += list * k, boxes += blockIdx.z * per_example, scores += blockIdx.z * per_example;
  int count = 0;
#pragma unroll 8
  for (int i = threadIdx.x; i < k; i += 32) count += indices[i] >= 0, kept[i] = -INFINITE;
  sweep_greedily(suppresses + 1ll * list * k * words, words, warp_sum(count), [&](int i, bool survived) {
    const float4 box = boxes[indices[i]];
    if (survived && box.z - box.x >= least_side && box.w - box.y >= least_side) kept[i] = scores[indices[i]];
  });
}

extern "C" __global__ void pick(const float4* boxes, int per_example, const int* indices, const float* kept,
                                int listed, int k, const int* best, int wanted, float* picked) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, example = blockIdx.y;
  if (i >= wanted) return;
  const int place = best[example * wanted + i];
  const float4 box = place < 0 ? float4{} : boxes[example * per_example + indices[example * listed + place]];
  picked += 7 * (example * wanted + i);
  picked[0] = place < 0 ? -1 : example;
  picked[1] = box.x, picked[2] = box.y, picked[3] = box.z, picked[4] = box.w;
  picked[5] = place < 0 ? 0 : kept[example * listed + place], picked[6] = place < 0 ? 0 : place / k;
}
