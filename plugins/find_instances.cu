// Splits labelled points into objects, by the peaks of their centre votes. See ops/find_instances.py.
#include "points.cuh"

constexpr int TEAM = 16;

struct Extent {
  float reach, spacing;
};

// TEAM lanes for each vote, in the order of their labels.
extern "C" __global__ void measure_peaks(const int* labels, const float4* __restrict__ sorted, const Range* ranges,
                                         int label_count, const float3* __restrict__ xyz, int points,
                                         const Extent* extents, float radius, int* support, float3* peaks) {
  const int place = (blockIdx.x * blockDim.x + threadIdx.x) / TEAM, first = blockIdx.y * points;
  sorted += first, xyz += first;
  const float4 own = sorted[min(place, points - 1)];
  const int i = first + __float_as_int(own.w), label = labels[i];
  const Range range = label ? ranges[blockIdx.y * label_count + label] : Range{};
  const float3 vote = xyz_of(own);
  int count = 0;
  float3 shift = {}, middle = {};
#pragma unroll 4
  for (int j = range.start + threadIdx.x % TEAM; j < range.end; j += TEAM) {
    const float4 other = sorted[j];
    const float3 point = xyz[__float_as_int(other.w)];
    if (squared_distance(xyz_of(other), vote) < radius * radius)
      ++count, shift = shift + (xyz_of(other) - vote), middle = middle + (point - vote);
  }
  count = warp_sum<TEAM>(count);
  shift = warp_sum<TEAM>(shift) * (1.f / max(count, 1)), middle = warp_sum<TEAM>(middle) * (1.f / max(count, 1));
  if (place >= points || threadIdx.x % TEAM) return;
  const float reach = extents[label].reach;
  support[i] = squared_distance(shift, middle) < reach * reach ? count : 0;
  peaks[i] = vote + shift;
}

// One block for each cloud.
extern "C" __global__ void pick_peaks(const int* labels, const float3* votes, int points,
                                      const Extent* extents, const int* fewest, int* support,
                                      const float3* peaks, int* groups, int* group_labels) {
  __shared__ int picked[GROUPS];
  const int first = blockIdx.x * points;
  labels += first, votes += first, support += first, peaks += first, groups += first;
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
    Key nearest = ~0ull;
    for (int group = 0; group < count && labels[i]; ++group)
      if (labels[picked[group]] == labels[i])
        nearest = min(nearest, make_key(__float_as_uint(squared_distance(votes[i], peaks[picked[group]])), group));
    groups[i] = int(nearest);
  }
}
