// Greedy suppression of rotated footprints. See ops/rotated_nms.py, which explains the area.
#include "box.cuh"
#include "greedy.cuh"

__device__ float clamp(float value, float limit) { return fminf(fmaxf(value, -limit), limit); }
__device__ float fraction(float distance, float length) {
  return __saturatef(distance / (length == 0 ? 1 : length));
}

__device__ float intersection_area(float2 offset, float turn, float2 half_a, float2 half_b) {
  float sine, cosine, area = 0;
  sincosf(turn, &sine, &cosine);
  float2 corners[4];
  for (int k = 0; k < 4; ++k) {
    const float x = k == 0 || k == 3 ? half_b.x : -half_b.x, y = k < 2 ? half_b.y : -half_b.y;
    corners[k] = {offset.x + cosine * x - sine * y, offset.y + sine * x + cosine * y};
  }
  for (int k = 0; k < 4; ++k) {
    const float2 start = corners[k], end = corners[(k + 1) % 4];
    const float x0 = clamp(start.x, half_a.x), x1 = clamp(end.x, half_a.x);
    const float y0 = start.y + (end.y - start.y) * fraction(x0 - start.x, end.x - start.x);
    const float y1 = start.y + (end.y - start.y) * fraction(x1 - start.x, end.x - start.x);
    const float middle = (fraction(-half_a.y - y0, y1 - y0) + fraction(half_a.y - y0, y1 - y0)) / 2;
    area += (x0 - x1) * (middle * clamp(y0, half_a.y) + (1 - middle) * clamp(y1, half_a.y));
  }
  return area;
}

__device__ bool overlap(const Box& a, const Box& b, const float* class_scales, float max_iou) {
  if (a.label < 0 || b.label < 0) return false;
  const float scale_a = class_scales[a.label] / 2, scale_b = class_scales[b.label] / 2;
  const float2 half_a = {a.size[0] * scale_a, a.size[1] * scale_a};
  const float2 half_b = {b.size[0] * scale_b, b.size[1] * scale_b};
  const float x = b.center[0] - a.center[0], y = b.center[1] - a.center[1];
  if (hypotf(x, y) >= hypotf(half_a.x, half_a.y) + hypotf(half_b.x, half_b.y)) return false;
  float sine, cosine;
  sincosf(a.yaw, &sine, &cosine);
  const float2 offset = {cosine * x + sine * y, cosine * y - sine * x};
  const float shared = intersection_area(offset, b.yaw - a.yaw, half_a, half_b);
  return shared > max_iou * (4 * (half_a.x * half_a.y + half_b.x * half_b.y) - shared);
}

// Block i sets bit j of row i if box i would suppress box j.
extern "C" __global__ void __launch_bounds__(1024)
    compare(const Box* boxes, const float* class_scales, float max_iou, int count,
            unsigned* suppresses) {
  const int i = blockIdx.x, j = threadIdx.x;
  const bool hit = j > i && j < count && overlap(boxes[i], boxes[j], class_scales, max_iou);
  const unsigned word = __ballot_sync(~0u, hit);
  if (j % 32 == 0) suppresses[(i * blockDim.x + j) / 32] = word;
}

extern "C" __global__ void sweep(const Box* boxes, const unsigned* suppresses, int count,
                                 int* keep) {
  sweep_greedily(suppresses, (count + 31) / 32, count,
                 [&](int box, bool survived) { keep[box] = survived && boxes[box].label >= 0; });
}
