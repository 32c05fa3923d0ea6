// Mean shift of each group's votes, from the most crowded one. See ops/mean_shift.py.
#include "points.cuh"

constexpr int TEAM = 8, MOST_STEPS = 301;

// TEAM lanes for each sorted vote.
extern "C" __global__ void count_neighbours(const float4* sorted, const int* groups, int points,
                                            const Range* ranges, int group_count, float bandwidth,
                                            int* neighbours, int* inliers) {
  const int i = (blockIdx.x * blockDim.x + threadIdx.x) / TEAM, set = blockIdx.z * gridDim.y + blockIdx.y;
  sorted += set * points, ranges += blockIdx.z * group_count;
  int count = 0;
  if (i < ranges[group_count - 1].end) {
    const float4 vote = sorted[i];
    const Range range = ranges[groups[blockIdx.z * points + __float_as_int(vote.w)]];
#pragma unroll 8
    for (int j = range.start + threadIdx.x % TEAM; j < range.end; j += TEAM)
      count += squared_distance(xyz_of(__ldg(sorted + j)), xyz_of(vote)) < bandwidth * bandwidth;
  }
  count = warp_sum<TEAM>(count);
  if (i < points && threadIdx.x % TEAM == 0) neighbours[set * points + i] = count, inliers[set * points + i] = -1;
}

// A block for each group and set of votes.
extern "C" __global__ void climb(const float4* sorted, const int* neighbours, int points,
                                 const Range* ranges, float bandwidth, float tolerance,
                                 float3* modes, int2* support, int* inliers) {
  const int group = blockIdx.z * gridDim.x + blockIdx.x, set = blockIdx.z * gridDim.y + blockIdx.y;
  sorted += set * points, neighbours += set * points, inliers += set * points;
  modes += group * gridDim.y + blockIdx.y, support += group * gridDim.y + blockIdx.y;
  const int first = ranges[group].start + threadIdx.x, end = ranges[group].end;
  if (ranges[group].start == end) {
    if (threadIdx.x == 0) *modes = {}, *support = {};
    return;
  }
  Key best = 0;
  for (int i = first; i < end; i += blockDim.x) best = max(best, make_key(neighbours[i], ~i));
  best = block_max(best);
  const float3 winner = xyz_of(sorted[~unsigned(best)]);

  float3 mode = {};  // Relative to the winner, which keeps the sums precise.
  for (int step = 0; step < MOST_STEPS; ++step) {
    float3 sum = {};
    float total = 0;
    for (int i = first; i < end; i += blockDim.x) {
      const float3 vote = xyz_of(sorted[i]) - winner;
      const float weight = __expf(squared_distance(vote, mode) * (-0.5f / (bandwidth * bandwidth)));
      sum = sum + vote * weight, total += weight;
    }
    const float3 old = mode;
    mode = float3{block_sum(sum.x), block_sum(sum.y), block_sum(sum.z)} * (1 / block_sum(total));
    if (!(squared_distance(mode, old) >= 1e-10f * bandwidth * bandwidth)) break;
  }

  int agreeing = 0;
  for (int i = first; i < end; i += blockDim.x) {
    const float4 vote = sorted[i];
    agreeing += squared_distance(xyz_of(vote) - winner, mode) < tolerance * tolerance;
    if (squared_distance(xyz_of(vote), winner) < bandwidth * bandwidth) inliers[__float_as_int(vote.w)] = blockIdx.x;
  }
  agreeing = block_sum(agreeing);
  if (threadIdx.x == 0) *modes = winner + mode, *support = {int(high_of(best)), agreeing};
}
