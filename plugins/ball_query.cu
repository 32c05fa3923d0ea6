// Finds the points in a ball around each centre. See ops/points/ball_query.py.
#include "points.cuh"

constexpr int ROWS = 8;  // A warp loads this many rows of 32 points at once.

// Lists the first `wanted` points within the radius of each centre. A warp serves BALLS centres,
// and ballots keep the hits in the order of their indices.
extern "C" __global__ void ball_query(const float3* __restrict__ xyz, int points,
                                      const float3* centres, int balls, float radius, int wanted,
                                      int* indices) {
  const int first_ball = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * BALLS;
  const int lane = threadIdx.x % 32;
  if (first_ball >= balls) return;
  xyz += blockIdx.y * points;
  indices += (blockIdx.y * balls + first_ball) * wanted;

  float3 centre[BALLS];
  int hit_count[BALLS];
  int first_hit[BALLS] = {};
#pragma unroll
  for (int ball = 0; ball < BALLS; ++ball) {
    centre[ball] = centres[blockIdx.y * balls + min(first_ball + ball, balls - 1)];
    hit_count[ball] = first_ball + ball < balls ? 0 : wanted;  // A ball past the end starts full.
  }

  for (int start = lane; start < points + lane; start += 32 * ROWS) {
    float3 point[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row) point[row] = xyz[min(start + 32 * row, points - 1)];
#pragma unroll
    for (int ball = 0; ball < BALLS; ++ball) {
      unsigned rows_inside = 0;
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const bool inside = start + 32 * row < points &&
                            squared_distance(point[row], centre[ball]) < radius * radius;
        rows_inside |= inside << row;
      }
      if (hit_count[ball] >= wanted || !__any_sync(ALL_LANES, rows_inside)) continue;
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const unsigned hits = __ballot_sync(ALL_LANES, rows_inside >> row & 1);
        const int index = start + 32 * row;
        const int slot = hit_count[ball] + __popc(hits & ((1u << lane) - 1));
        if (hits && !hit_count[ball]) first_hit[ball] = index - lane + __ffs(hits) - 1;
        if (rows_inside >> row & 1 && slot < wanted) indices[ball * wanted + slot] = index;
        hit_count[ball] += __popc(hits);
      }
    }
  }

  // Spare places repeat the first hit.
#pragma unroll
  for (int ball = 0; ball < BALLS; ++ball)
    for (int slot = hit_count[ball] + lane; slot < wanted; slot += 32)
      indices[ball * wanted + slot] = first_hit[ball];
}
