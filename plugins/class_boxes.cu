// Each region's box and probability for each class. See ops/class_boxes.py.
#include "points.cuh"
#include "shifted_box.cuh"

// A warp for each region.
extern "C" __global__ void class_boxes(const Real* predictions, int channels, int classes, const int* rows,
                                       const float* regions, int count, float width, float height,
                                       float4* boxes, float* scores) {
  const int i = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (i >= count) return;
  const int row = rows[blockIdx.y * count + i];
  const Real* logits = predictions + 1ll * max(row, 0) * channels;
  const float* region = regions + 7 * (blockIdx.y * count + i);
  float most = -INFINITE, total = 0;
  for (int c = lane; c <= classes; c += 32) most = fmaxf(most, logits[c]);
  for (int step = 16; step; step /= 2) most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, step));
  for (int c = lane; c <= classes; c += 32) total += expf(logits[c] - most);
  total = warp_sum(total);
  for (int c = lane + 1; c <= classes; c += 32) {
    const int place = (blockIdx.y * classes + c - 1) * count + i;
    const float4 box = {region[1], region[2], region[3], region[4]};
    boxes[place] = shifted_box(box, logits + classes + 1 + 4 * c, 0.1f, 0.2f, width, height);
    scores[place] = row < 0 ? -1 : expf(logits[c] - most) / total;
  }
}
