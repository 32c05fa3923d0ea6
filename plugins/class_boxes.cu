// Decodes the predictions of Faster R-CNN's box head. See ops/regions/class_boxes.py.
#include "points.cuh"
#include "shifted_box.cuh"

// Writes each region's box and probability for each class but the background. Each has a warp.
extern "C" __global__ void class_boxes(const Real* predictions, int channels, int classes,
                                       const int* rows, const float* regions, int region_count,
                                       float width, float height, float4* boxes, float* scores) {
  const int index = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  const int lane = threadIdx.x % 32;
  if (index >= region_count) return;
  const int row = rows[blockIdx.y * region_count + index];
  const Real* logits = predictions + 1ll * max(row, 0) * channels;
  const float* region = regions + 7 * (blockIdx.y * region_count + index);

  // The softmax includes the background, which is class 0.
  float most = -INFINITE;
  float total = 0;
  for (int c = lane; c <= classes; c += 32) most = fmaxf(most, logits[c]);
  for (int step = 16; step; step /= 2) most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, step));
  for (int c = lane; c <= classes; c += 32) total += expf(logits[c] - most);
  total = warp_sum(total);

  for (int c = lane + 1; c <= classes; c += 32) {
    const int place = (blockIdx.y * classes + c - 1) * region_count + index;
    const float4 box = {region[1], region[2], region[3], region[4]};
    const Real* deltas = logits + classes + 1 + 4 * c;
    boxes[place] = shifted_box(box, deltas, 0.1f, 0.2f, width, height);
    scores[place] = row < 0 ? -1 : expf(logits[c] - most) / total;
  }
}
