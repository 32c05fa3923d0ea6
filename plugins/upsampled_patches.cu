// The 3x3 pixels round chosen ones, in a map of twice the size. See ops/upsampled_patches.py.
#include "real.cuh"

// A thread for eight channels of the output.
extern "C" __global__ void upsampled_patches(const Octet* map, int width, int height, int octets,
                                             const int* chosen, int points, Octet* patches) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= points * 9 * octets) return;
  const int pixel = chosen[blockIdx.y * points + thread / (9 * octets)], tap = thread / octets % 9;
  const int column = pixel % (2 * width) + tap % 3 - 1, row = pixel / (2 * width) + tap / 3 - 1;
  float sums[8] = {};
  if (column >= 0 && column < 2 * width && row >= 0 && row < 2 * height) {
    const float x = column * ((width - 1.f) / (2 * width - 1)), y = row * ((height - 1.f) / (2 * height - 1));
    const int left = x, top = y;
    map += 1ll * blockIdx.y * height * width * octets + thread % octets;
    for (int corner = 0; corner < 4; ++corner) {
      const int dx = corner % 2, dy = corner / 2;
      const float weight = (dx ? x - left : 1 - (x - left)) * (dy ? y - top : 1 - (y - top));
      const Octet values = map[(min(top + dy, height - 1) * width + min(left + dx, width - 1)) * octets];
      for (int c = 0; c < 8; ++c) sums[c] += weight * values.values[c];
    }
  }
  Octet result;
  for (int c = 0; c < 8; ++c) result.values[c] = sums[c];
  patches[1ll * blockIdx.y * points * 9 * octets + thread] = result;
}
