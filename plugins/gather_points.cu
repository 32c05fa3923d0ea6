// The chosen pixels as the network's points. See ops/gather_points.py.
#include "real.cuh"

extern "C" __global__ void gather_points(const float3* cloud, int pixels, const int* chosen, int points,
                                         float3* xyz) {
  const int own = blockIdx.x * blockDim.x + threadIdx.x, point = blockIdx.y * points + own;
  if (own < points) xyz[point] = cloud[blockIdx.y * pixels + chosen[point]];
}

extern "C" __global__ void point_features(const Real* colour, int pixels, const int* chosen, int points,
                                          const float3* normals, Octet* features) {
  const int own = blockIdx.x * blockDim.x + threadIdx.x, point = blockIdx.y * points + own;
  if (own >= points) return;
  const float3 normal = normals[point];
  colour += 3 * (blockIdx.y * pixels + chosen[point]);
  features[point] = {{colour[0], colour[1], colour[2], normal.x, normal.y, normal.z, 0.f, 0.f}};
}
