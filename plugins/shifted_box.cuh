// Applies Faster R-CNN's box regression. See ops/regions/shifted_boxes.py.
#pragma once
#include "real.cuh"

// Returns the two edges along one axis after the move and the growth, clipped to 0 and `limit`.
// It compares rather than calling fminf, so that a NaN stays one, and its box is then dropped.
__device__ float2 shifted_side(float low, float high, float move, float growth, float limit) {
  const float size = high - low;
  const float centre = move * size + (low + 0.5f * size);
  const float most_growth = 4.1351666f;  // This is log(1000 / 16).
  const float half = 0.5f * size * expf(growth > most_growth ? most_growth : growth);
  const auto clipped = [limit](float edge) {
    if (edge < 0) return 0.f;
    return edge > limit ? limit : edge;
  };
  return {clipped(centre - half), clipped(centre + half)};
}

// Returns the box moved and resized by its four deltas, and clipped to the image.
__device__ float4 shifted_box(float4 box, const Real* deltas, float move_scale, float growth_scale,
                              float width, float height) {
  const float2 x =
      shifted_side(box.x, box.z, deltas[0] * move_scale, deltas[2] * growth_scale, width);
  const float2 y =
      shifted_side(box.y, box.w, deltas[1] * move_scale, deltas[3] * growth_scale, height);
  return {x.x, y.x, x.y, y.y};
}
