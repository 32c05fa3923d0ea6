// The chosen pixels as the network's points. See ops/gather_points.py.
#include "real.cuh"

extern "C" __global__ void gather_points(const Real* colour, const float3* cloud, int pixels,
                                         const float3* normals, const int* chosen, int points,
                                         float3* xyz, Octet* features) {
  int point = blockIdx.x * blockDim.x + threadIdx.x;
  if (point >= points) return;
  point += blockIdx.y * points;
  const int pixel = blockIdx.y * pixels + chosen[point];
  const float3 normal = normals[point];
  colour += 3 * pixel;
  xyz[point] = cloud[pixel];
  features[point] = {{colour[0], colour[1], colour[2], normal.x, normal.y, normal.z, 0.f, 0.f}};
}
