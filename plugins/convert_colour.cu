// This kernel runs before a crop of a subsampled image. See ops/images/device_image.py.
#include "colour.cuh"

// Converts a whole Bayer or YUV image to RGB, with a thread for each pixel.
extern "C" __global__ void convert_colour(const unsigned char* samples, int layout, int width,
                                          int height, uchar3* rgb) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  rgb[y * width + x] = rgb_at(samples, layout, width, height, x, y);
}
