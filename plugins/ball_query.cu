// The first points within a radius of each centre. See ops/ball_query.py.
#include "points.cuh"

constexpr int AHEAD = 8;  // Loads in flight.

// A warp for each centre. Ballots keep the hits in the order of their indices.
extern "C" __global__ void ball_query(const float3* xyz, int points, const float3* centres,
                                      int balls, float radius, int wanted, int* indices) {
  const int ball = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (ball >= balls) return;
  xyz += blockIdx.y * points, indices += (blockIdx.y * balls + ball) * wanted;
  const float3 centre = centres[blockIdx.y * balls + ball];
  int found = 0, first = 0;
  for (int start = 0; start < points && found < wanted; start += 32 * AHEAD) {
    float distances[AHEAD];
#pragma unroll
    for (int row = 0; row < AHEAD; ++row)
      distances[row] = squared_distance(xyz[min(start + 32 * row + lane, points - 1)], centre);
#pragma unroll
    for (int row = 0; row < AHEAD; ++row) {
      const int i = start + 32 * row + lane;
      const bool inside = i < points && distances[row] < radius * radius;
      const unsigned hits = __ballot_sync(ALL_LANES, inside);
      if (!hits) continue;
      if (!found) first = i - lane + __ffs(hits) - 1;
      const int slot = found + __popc(hits & ((1u << lane) - 1));
      if (inside && slot < wanted) indices[slot] = i;
      found += __popc(hits);
    }
  }
  for (int slot = found + lane; slot < wanted; slot += 32) indices[slot] = first;
}
