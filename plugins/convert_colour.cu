// A whole Bayer or YUV image to RGB. See SubsampledImage in sensors/image.py.
#include "colour.cuh"

extern "C" __global__ void convert_colour(const unsigned char* samples, int layout, int width,
                                          int height, uchar3* rgb) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  rgb[y * width + x] = rgb_at(samples, layout, width, height, x, y);
}
