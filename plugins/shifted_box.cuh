// Faster R-CNN's box regression. See ops/shifted_boxes.py.
#pragma once
#include "real.cuh"

// Comparisons rather than fminf, so that a NaN stays one, and its box is then dropped.
__device__ float2 shifted_side(float low, float high, float move, float growth, float limit) {
  const float size = high - low, centre = move * size + (low + 0.5f * size);
  const float half = 0.5f * size * expf(growth > 4.1351666f ? 4.1351666f : growth);
  const auto clipped = [limit](float edge) { return edge < 0 ? 0 : edge > limit ? limit : edge; };
  return {clipped(centre - half), clipped(centre + half)};
}

__device__ float4 shifted_box(float4 box, const Real* deltas, float move, float growth, float width, float height) {
  const float2 x = shifted_side(box.x, box.z, deltas[0] * move, deltas[2] * growth, width);
  const float2 y = shifted_side(box.y, box.w, deltas[1] * move, deltas[3] * growth, height);
  return {x.x, y.x, x.y, y.y};
}
