// Sorts votes by group, keeping their order. See ops/points/sort_votes.py.
#include "points.cuh"

// Copies each group's votes to its range of `sorted`, each with its point's index as the fourth
// value. Each pair of a group and a landmark has a block.
extern "C" __global__ void sort_votes(const float3* votes, const int* groups, int points,
                                      float4* sorted, Range* ranges) {
  const int group = blockIdx.x;
  const int cloud = blockIdx.z * gridDim.y + blockIdx.y;
  groups += blockIdx.z * points;
  votes += cloud * points;
  sorted += cloud * points;

  // Each thread has a run of the points.
  const int share = (points + blockDim.x - 1) / blockDim.x;
  const int first = threadIdx.x * share;
  const int end = min(first + share, points);
  int in_earlier_groups = 0;
  int in_group = 0;
  for (int i = first; i < end; ++i) {
    in_earlier_groups += unsigned(groups[i]) < group;  // Group -1 is never earlier.
    in_group += groups[i] == group;
  }

  const int start = block_sum(in_earlier_groups);
  int place = start + block_sum_before(in_group);
  for (int i = first; in_group && i < end; ++i)
    if (groups[i] == group)
      sorted[place++] = {votes[i].x, votes[i].y, votes[i].z, __int_as_float(i)};
  if (threadIdx.x == blockDim.x - 1 && blockIdx.y == 0)
    ranges[blockIdx.z * gridDim.x + group] = {start, place};
}
