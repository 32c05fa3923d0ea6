// Gathers the chosen pixels as the network's points. See ops/points/gather_points.py.
#include "real.cuh"

// Copies the point of each chosen pixel. Each has a thread.
extern "C" __global__ void gather_points(const float3* cloud, int pixels, const int* chosen,
                                         int points, float3* xyz) {
  const int in_cloud = blockIdx.x * blockDim.x + threadIdx.x;
  const int point = blockIdx.y * points + in_cloud;
  if (in_cloud < points) xyz[point] = cloud[blockIdx.y * pixels + chosen[point]];
}

// Joins the colour and the normal of each chosen pixel with two zeros. Each has a thread.
extern "C" __global__ void point_features(const Real* colour, int pixels, const int* chosen,
                                          int points, const float3* normals, Octet* features) {
  const int in_cloud = blockIdx.x * blockDim.x + threadIdx.x;
  const int point = blockIdx.y * points + in_cloud;
  if (in_cloud >= points) return;
  const float3 normal = normals[point];
  colour += 3 * (blockIdx.y * pixels + chosen[point]);
  features[point] = {{colour[0], colour[1], colour[2], normal.x, normal.y, normal.z, 0.f, 0.f}};
}
