// Finds the mode of each group's votes by mean shift. See ops/points/mean_shift.py.
//
// A cloud of votes is those of one example for one landmark, as sort_votes.cu sorts them.
#include "points.cuh"

constexpr int TEAM = 8;
constexpr int MOST_STEPS = 301;

// Counts, for each vote, those of its group within the bandwidth, and sets all inliers to -1. Each
// sorted vote has TEAM threads.
extern "C" __global__ void count_neighbours(const float4* sorted, const int* groups, int points,
                                            const Range* ranges, int group_count, float bandwidth,
                                            int* neighbours, int* inliers) {
  const int place = (blockIdx.x * blockDim.x + threadIdx.x) / TEAM;
  const int cloud = blockIdx.z * gridDim.y + blockIdx.y;
  sorted += cloud * points;
  ranges += blockIdx.z * group_count;

  int count = 0;
  if (place < ranges[group_count - 1].end) {
    const float4 vote = sorted[place];
    const Range range = ranges[groups[blockIdx.z * points + __float_as_int(vote.w)]];
#pragma unroll 8
    for (int j = range.start + threadIdx.x % TEAM; j < range.end; j += TEAM)
      count += squared_distance(xyz_of(__ldg(sorted + j)), xyz_of(vote)) < bandwidth * bandwidth;
  }
  count = warp_sum<TEAM>(count);
  if (place < points && threadIdx.x % TEAM == 0) {
    neighbours[cloud * points + place] = count;
    inliers[cloud * points + place] = -1;
  }
}

// Climbs from the vote with the most neighbours to the mode, and marks the inliers. Each pair of a
// group and a landmark has a block.
extern "C" __global__ void climb(const float4* sorted, const int* neighbours, int points,
                                 const Range* ranges, float bandwidth, float tolerance,
                                 float3* modes, int2* support, int* inliers) {
  const int group = blockIdx.z * gridDim.x + blockIdx.x;
  const int cloud = blockIdx.z * gridDim.y + blockIdx.y;
  sorted += cloud * points;
  neighbours += cloud * points;
  inliers += cloud * points;
  modes += group * gridDim.y + blockIdx.y;
  support += group * gridDim.y + blockIdx.y;
  const int first = ranges[group].start + threadIdx.x;
  const int end = ranges[group].end;
  if (ranges[group].start == end) {
    if (threadIdx.x == 0) {
      *modes = {};
      *support = {};
    }
    return;
  }

  Key best = 0;
  for (int i = first; i < end; i += blockDim.x) best = max(best, make_key(neighbours[i], ~i));
  best = block_max(best);
  const float3 winner = xyz_of(sorted[~unsigned(best)]);

  float3 mode = {};  // It is relative to the winner, which keeps the sums precise.
  for (int step = 0; step < MOST_STEPS; ++step) {
    float3 sum = {};
    float total_weight = 0;
    for (int i = first; i < end; i += blockDim.x) {
      const float3 vote = xyz_of(sorted[i]) - winner;
      const float weight = __expf(squared_distance(vote, mode) * (-0.5f / (bandwidth * bandwidth)));
      sum = sum + vote * weight;
      total_weight += weight;
    }
    const float3 previous = mode;
    mode = float3{block_sum(sum.x), block_sum(sum.y), block_sum(sum.z)} *
           (1 / block_sum(total_weight));
    // The negation lets a NaN end the climb too.
    if (!(squared_distance(mode, previous) >= 1e-10f * bandwidth * bandwidth)) break;
  }

  int agreeing = 0;
  for (int i = first; i < end; i += blockDim.x) {
    const float4 vote = sorted[i];
    agreeing += squared_distance(xyz_of(vote) - winner, mode) < tolerance * tolerance;
    if (squared_distance(xyz_of(vote), winner) < bandwidth * bandwidth)
      inliers[__float_as_int(vote.w)] = blockIdx.x;
  }
  agreeing = block_sum(agreeing);
  if (threadIdx.x == 0) {
    *modes = winner + mode;
    *support = {int(high_of(best)), agreeing};
  }
}
