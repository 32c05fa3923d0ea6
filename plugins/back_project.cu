// Turns depth images into points. See ops/points/back_project.py.
#include "points.cuh"

// Writes each pixel's point, and whether its depth is valid. Each pixel has a thread.
extern "C" __global__ void back_project(const float* depth, const float2* from_centre,
                                        const float2* focal, int pixels, float3* cloud,
                                        int* valid) {
  int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= pixels) return;
  pixel += blockIdx.y * pixels;

  const float z = depth[pixel];
  const float2 offset = from_centre[pixel];
  const float2 f = focal[blockIdx.y];
  const bool measured = z > 0 && z < INFINITE;
  valid[pixel] = measured;
  cloud[pixel] = measured ? float3{offset.x * z / f.x, offset.y * z / f.y, z} : float3{};
}
