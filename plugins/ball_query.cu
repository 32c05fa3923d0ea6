// The first points within a radius of each centre. See ops/ball_query.py.
#include "points.cuh"

constexpr int ROWS = 8;  // Of 32 points, that a warp loads at once.

// A warp for BALLS centres. Ballots keep the hits in the order of their indices.
extern "C" __global__ void ball_query(const float3* __restrict__ xyz, int points, const float3* centres,
                                      int balls, float radius, int wanted, int* indices) {
  const int first_ball = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * BALLS, lane = threadIdx.x % 32;
  if (first_ball >= balls) return;
  xyz += blockIdx.y * points, indices += (blockIdx.y * balls + first_ball) * wanted;
  float3 centre[BALLS];
  int found[BALLS], first[BALLS] = {};
#pragma unroll
  for (int b = 0; b < BALLS; ++b) {
    centre[b] = centres[blockIdx.y * balls + min(first_ball + b, balls - 1)];
    found[b] = first_ball + b < balls ? 0 : wanted;
  }
  for (int start = lane; start < points + lane; start += 32 * ROWS) {
    float3 point[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row) point[row] = xyz[min(start + 32 * row, points - 1)];
#pragma unroll
    for (int b = 0; b < BALLS; ++b) {
      unsigned inside = 0;
#pragma unroll
      for (int row = 0; row < ROWS; ++row)
        inside |= (start + 32 * row < points && squared_distance(point[row], centre[b]) < radius * radius) << row;
      if (found[b] >= wanted || !__any_sync(ALL_LANES, inside)) continue;
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const unsigned hits = __ballot_sync(ALL_LANES, inside >> row & 1);
        const int i = start + 32 * row, slot = found[b] + __popc(hits & ((1u << lane) - 1));
        if (hits && !found[b]) first[b] = i - lane + __ffs(hits) - 1;
        if (inside >> row & 1 && slot < wanted) indices[b * wanted + slot] = i;
        found[b] += __popc(hits);
      }
    }
  }
#pragma unroll
  for (int b = 0; b < BALLS; ++b)
    for (int slot = found[b] + lane; slot < wanted; slot += 32) indices[b * wanted + slot] = first[b];
}
