// Splits labelled points into objects, by the peaks of their centre votes.
// See ops/points/find_instances.py.
#include "points.cuh"

constexpr int TEAM = 16;

// The size of one label's objects, in metres.
struct Extent {
  float reach;    // An object's points lie within this distance of its centre.
  float spacing;  // Two objects' centres are at least this far apart.
};

// Finds the support and the peak of each vote. Each vote has TEAM threads, and the votes come
// sorted by their labels.
extern "C" __global__ void measure_peaks(const int* labels, const float4* __restrict__ sorted,
                                         const Range* ranges, int label_count,
                                         const float3* __restrict__ xyz, int points,
                                         const Extent* extents, float radius, int* support,
                                         float3* peaks) {
  const int place = (blockIdx.x * blockDim.x + threadIdx.x) / TEAM;
  const int first = blockIdx.y * points;
  sorted += first;
  xyz += first;
  const float4 entry = sorted[min(place, points - 1)];
  const int voter = first + __float_as_int(entry.w);
  const int label = labels[voter];
  const Range range = label ? ranges[blockIdx.y * label_count + label] : Range{};
  const float3 vote = xyz_of(entry);

  // These become the means of the neighbours' votes and points, relative to this vote.
  int count = 0;
  float3 to_peak = {};
  float3 to_points = {};
#pragma unroll 4
  for (int j = range.start + threadIdx.x % TEAM; j < range.end; j += TEAM) {
    const float4 other = sorted[j];
    const float3 point = xyz[__float_as_int(other.w)];
    if (squared_distance(xyz_of(other), vote) < radius * radius) {
      ++count;
      to_peak = to_peak + (xyz_of(other) - vote);
      to_points = to_points + (point - vote);
    }
  }
  count = warp_sum<TEAM>(count);
  to_peak = warp_sum<TEAM>(to_peak) * (1.f / max(count, 1));
  to_points = warp_sum<TEAM>(to_points) * (1.f / max(count, 1));

  if (place >= points || threadIdx.x % TEAM) return;
  const float reach = extents[label].reach;
  support[voter] = squared_distance(to_peak, to_points) < reach * reach ? count : 0;
  peaks[voter] = vote + to_peak;
}

// Picks up to GROUPS peaks by falling support, and gives each point the group of the nearest one of
// its label. Each cloud has one block.
extern "C" __global__ void pick_peaks(const int* labels, const float3* votes, int points,
                                      const Extent* extents, const int* fewest, int* support,
                                      const float3* peaks, int* groups, int* group_labels) {
  __shared__ int picked[GROUPS];
  const int first = blockIdx.x * points;
  labels += first;
  votes += first;
  support += first;
  peaks += first;
  groups += first;

  // Each round removes the peaks that are too near the last pick, and picks the best of the rest.
  int count = 0;
  for (int last = -1; count < GROUPS; ++count) {
    Key best = 0;
    for (int i = threadIdx.x; i < points; i += blockDim.x) {
      if (!support[i]) continue;
      if (last >= 0) {
        const float spacing = extents[labels[i] == labels[last] ? labels[i] : 0].spacing;
        if (squared_distance(peaks[i], peaks[last]) < spacing * spacing) support[i] = 0;
      }
      best = max(best, make_key(support[i], ~i));
    }
    best = block_max(best);
    if (high_of(best) < max(*fewest, 1)) break;
    last = ~unsigned(best);
    if (threadIdx.x == 0) picked[count] = last;
  }
  __syncthreads();

  for (int group = threadIdx.x; group < GROUPS; group += blockDim.x)
    group_labels[blockIdx.x * GROUPS + group] = group < count ? labels[picked[group]] : 0;
  for (int i = threadIdx.x; i < points; i += blockDim.x) {
    Key nearest = ~0ull;  // Its low half reads as group -1.
    for (int group = 0; group < count && labels[i]; ++group) {
      if (labels[picked[group]] == labels[i]) {
        const float distance = squared_distance(votes[i], peaks[picked[group]]);
        nearest = min(nearest, make_key(__float_as_uint(distance), group));
      }
    }
    groups[i] = int(nearest);
  }
}
