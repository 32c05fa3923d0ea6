// Moves points to the object at whose centre they point. See ops/regroup.py.
#include "points.cuh"

extern "C" __global__ void regroup(const int* labels, const float3* votes, const int* groups, int points,
                                   const float3* centres, const int* group_labels, int group_count,
                                   const float* radii, int* regrouped) {
  int point = blockIdx.x * blockDim.x + threadIdx.x;
  if (point >= points) return;
  point += blockIdx.y * points, centres += blockIdx.y * group_count, group_labels += blockIdx.y * group_count;
  float least = INFINITE;
  int nearest = 0;
  for (int group = 0; group < group_count && labels[point]; ++group) {
    if (!group_labels[group]) continue;
    const float distance = squared_distance(votes[point], centres[group]);
    if (distance < least) least = distance, nearest = group;
  }
  const float radius = radii[group_labels[nearest]];
  regrouped[point] = least < radius * radius ? nearest : groups[point];
}
