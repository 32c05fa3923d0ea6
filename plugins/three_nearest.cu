// Finds the three nearest known points, and interpolates features between them.
// See ops/points/three_nearest.py.
#include "points.cuh"
#include "real.cuh"

// Writes the indices and the squared distances of each point's three nearest. Each has a warp.
extern "C" __global__ void three_nearest(const float3* xyz, int points, const float3* known,
                                         int known_points, int* indices,
                                         float* squared_distances) {
  const int lane = threadIdx.x % 32;
  int point = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (point >= points) return;
  point += blockIdx.y * points;
  known += blockIdx.y * known_points;
  const float3 here = xyz[point];

  // Each thread keeps the nearest three of its share of the known points.
  const Key none = make_key(__float_as_uint(INFINITE), 0);
  Key first = none;
  Key second = none;
  Key third = none;
#pragma unroll 4
  for (int i = lane; i < known_points; i += 32) {
    const Key key = make_key(__float_as_uint(squared_distance(here, known[i])), i);
    if (key < third) {
      third = max(second, key);
      second = max(first, min(second, key));
      first = min(first, key);
    }
  }

  // The warp takes the nearest of those, three times.
  for (int rank = 0; rank < 3; ++rank) {
    const Key nearest = warp_min(first);
    if (first == nearest) {
      first = second;
      second = third;
      third = none;
    }
    if (lane == 0) {
      indices[3 * point + rank] = unsigned(nearest);
      squared_distances[3 * point + rank] = __uint_as_float(high_of(nearest));
    }
  }
}

// Blends the features of each point's three nearest by inverse distance, and appends its own. A
// thread writes eight channels of the output.
extern "C" __global__ void interpolate(const Octet* known, int known_points, int known_octets,
                                       const Octet* own, int points, int own_octets,
                                       const int* indices, const float* squared_distances,
                                       Octet* joined) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int octets = known_octets + own_octets;
  if (thread >= points * octets) return;
  const long long point = blockIdx.y * points + thread / octets;
  const int octet = thread % octets;

  Octet result;
  if (octet < known_octets) {
    float sums[8] = {};
    float total_weight = 0;
    for (int rank = 0; rank < 3; ++rank) {
      const float weight = 1 / (sqrtf(squared_distances[3 * point + rank]) + 1e-8f);
      const long long source = blockIdx.y * known_points + indices[3 * point + rank];
      const Octet values = known[source * known_octets + octet];
      for (int c = 0; c < 8; ++c) sums[c] += weight * values.values[c];
      total_weight += weight;
    }
    for (int c = 0; c < 8; ++c) result.values[c] = sums[c] * (1 / total_weight);
  } else {
    result = own[point * own_octets + octet - known_octets];
  }
  joined[point * octets + octet] = result;
}
