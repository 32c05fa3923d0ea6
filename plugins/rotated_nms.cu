// These kernels suppress 3D boxes greedily, by the overlap of their rotated footprints.
// See ops/bev/rotated_nms.py.
#include "box.cuh"
#include "greedy.cuh"

// Clamps a value between -limit and limit.
__device__ float clamp(float value, float limit) { return fminf(fmaxf(value, -limit), limit); }

// Returns distance / length, clamped between 0 and 1. A length of zero counts as 1.
__device__ float fraction(float distance, float length) {
  return __saturatef(distance / (length == 0 ? 1 : length));
}

// Returns the area that two rectangles share: a, upright at the origin, and b, at `offset` and the
// angle `turn`. The Python function of this name explains the method.
__device__ float intersection_area(float2 offset, float turn, float2 half_a, float2 half_b) {
  float sine, cosine;
  float area = 0;
  sincosf(turn, &sine, &cosine);
  float2 corners[4];
  for (int corner = 0; corner < 4; ++corner) {
    const float x = corner == 0 || corner == 3 ? half_b.x : -half_b.x;
    const float y = corner < 2 ? half_b.y : -half_b.y;
    corners[corner] = {offset.x + cosine * x - sine * y, offset.y + sine * x + cosine * y};
  }

  for (int edge = 0; edge < 4; ++edge) {
    const float2 start = corners[edge];
    const float2 end = corners[(edge + 1) % 4];
    const float x0 = clamp(start.x, half_a.x);
    const float x1 = clamp(end.x, half_a.x);
    const float y0 = start.y + (end.y - start.y) * fraction(x0 - start.x, end.x - start.x);
    const float y1 = start.y + (end.y - start.y) * fraction(x1 - start.x, end.x - start.x);
    const float middle = (fraction(-half_a.y - y0, y1 - y0) + fraction(half_a.y - y0, y1 - y0)) / 2;
    area += (x0 - x1) * (middle * clamp(y0, half_a.y) + (1 - middle) * clamp(y1, half_a.y));
  }
  return area;
}

// Tells whether the scaled footprints of two valid boxes overlap by more than `max_iou`.
__device__ bool overlap(const Box& a, const Box& b, const float* class_scales, float max_iou) {
  if (a.label < 0 || b.label < 0) return false;
  const float scale_a = class_scales[a.label] / 2;
  const float scale_b = class_scales[b.label] / 2;
  const float2 half_a = {a.size[0] * scale_a, a.size[1] * scale_a};
  const float2 half_b = {b.size[0] * scale_b, b.size[1] * scale_b};

  // Two footprints can overlap only if the circles round them do.
  const float x = b.center[0] - a.center[0];
  const float y = b.center[1] - a.center[1];
  if (hypotf(x, y) >= hypotf(half_a.x, half_a.y) + hypotf(half_b.x, half_b.y)) return false;

  // Box b is placed in the axes of box a.
  float sine, cosine;
  sincosf(a.yaw, &sine, &cosine);
  const float2 offset = {cosine * x + sine * y, cosine * y - sine * x};
  const float shared = intersection_area(offset, b.yaw - a.yaw, half_a, half_b);
  const float union_area = 4 * (half_a.x * half_a.y + half_b.x * half_b.y) - shared;
  return shared > max_iou * union_area;
}

// Compares every pair of boxes. Block i sets bit j of row i if box i would suppress box j.
extern "C" __global__ void __launch_bounds__(1024)
    compare(const Box* boxes, const float* class_scales, float max_iou, int count,
            unsigned* suppresses) {
  const int box = blockIdx.x;
  const int other = threadIdx.x;
  const bool hit =
      other > box && other < count && overlap(boxes[box], boxes[other], class_scales, max_iou);
  const unsigned word = __ballot_sync(~0u, hit);
  if (other % 32 == 0) suppresses[(box * blockDim.x + other) / 32] = word;
}

// Walks the boxes in order with one warp, and keeps the valid ones that survive.
extern "C" __global__ void sweep(const Box* boxes, const unsigned* suppresses, int count,
                                 int* keep) {
  const int words = (count + 31) / 32;
  sweep_greedily(suppresses, words, count,
                 [&](int box, bool survived) { keep[box] = survived && boxes[box].label >= 0; });
}
