// Gathers the features of the neighbours of each centre. See ops/points/group.py.
#include "points.cuh"
#include "real.cuh"

// Copies each neighbour's features, and appends its offset from the centre. A thread writes eight
// channels of the output.
extern "C" __global__ void group(const Octet* features, const float3* xyz, int points,
                                 const float3* centres, const int* indices, int balls,
                                 int neighbours, int octets, Octet* grouped) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int octet = thread % (octets + 1);
  if (thread >= balls * neighbours * (octets + 1)) return;
  const long long slot = blockIdx.y * balls * neighbours + thread / (octets + 1);
  const long long point = blockIdx.y * points + indices[slot];

  Octet result;
  if (octet < octets) {
    result = features[point * octets + octet];
  } else {
    const float3 offset = xyz[point] - centres[slot / neighbours];
    result = {{offset.x, offset.y, offset.z, 0.f, 0.f, 0.f, 0.f, 0.f}};
  }
  grouped[slot * (octets + 1) + octet] = result;
}
