// Moves points to the object whose centre they vote for. See ops/points/regroup.py.
#include "points.cuh"

// Gives each foreground point the group whose centre is nearest to its vote, if that is within the
// radius of the group's label. Each point has a thread.
extern "C" __global__ void regroup(const int* labels, const float3* votes, const int* groups,
                                   int points, const float3* centres, const int* group_labels,
                                   int group_count, const float* radii, int* regrouped) {
  int point = blockIdx.x * blockDim.x + threadIdx.x;
  if (point >= points) return;
  point += blockIdx.y * points;
  centres += blockIdx.y * group_count;
  group_labels += blockIdx.y * group_count;

  float least_distance = INFINITE;
  int nearest = 0;
  for (int group = 0; group < group_count && labels[point]; ++group) {
    if (!group_labels[group]) continue;
    const float distance = squared_distance(votes[point], centres[group]);
    if (distance < least_distance) {
      least_distance = distance;
      nearest = group;
    }
  }
  const float radius = radii[group_labels[nearest]];
  regrouped[point] = least_distance < radius * radius ? nearest : groups[point];
}
