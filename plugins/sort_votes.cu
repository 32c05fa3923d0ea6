// Sorts votes by group, keeping their order. See ops/sorted_votes.py.
#include "points.cuh"

// A block for each group and set of votes. The fourth value of a sorted vote is its point.
extern "C" __global__ void sort_votes(const float3* votes, const int* groups, int points,
                                      float4* sorted, Range* ranges) {
  const int group = blockIdx.x, set = blockIdx.z * gridDim.y + blockIdx.y;
  groups += blockIdx.z * points, votes += set * points, sorted += set * points;
  const int share = (points + blockDim.x - 1) / blockDim.x;
  const int first = threadIdx.x * share, end = min(first + share, points);
  int earlier = 0, own = 0;
  for (int i = first; i < end; ++i) earlier += unsigned(groups[i]) < group, own += groups[i] == group;
  const int start = block_sum(earlier);
  int place = start + block_sum_before(own);
  for (int i = first; own && i < end; ++i)
    if (groups[i] == group) sorted[place++] = {votes[i].x, votes[i].y, votes[i].z, __int_as_float(i)};
  if (threadIdx.x == blockDim.x - 1 && blockIdx.y == 0) ranges[blockIdx.z * gridDim.x + group] = {start, place};
}
