// Finishes a 3x3 convolution of a doubled map. See ops/points/doubled_taps.py.
#include "real.cuh"

// Sums the nine taps around each chosen pixel, each a bilinear sample of the small map, and applies
// a leaky ReLU. A thread writes eight channels of the output.
extern "C" __global__ void doubled_taps(const Octet* __restrict__ taps, int width, int height,
                                        int octets, const int* chosen, int points, float slope,
                                        Octet* result) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= points * octets) return;
  const int pixel = chosen[blockIdx.y * points + thread / octets];
  const float x_scale = (width - 1.f) / (2 * width - 1);
  const float y_scale = (height - 1.f) / (2 * height - 1);
  taps += 9ll * blockIdx.y * height * width * octets + thread % octets;

  float sums[8] = {};
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int column = pixel % (2 * width) + tap % 3 - 1;
    const int row = pixel / (2 * width) + tap / 3 - 1;
    const float inside = column >= 0 && column < 2 * width && row >= 0 && row < 2 * height;
    const float x = max(column, 0) * x_scale;
    const float y = max(row, 0) * y_scale;
    const int left = x;
    const int top = y;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const int dx = corner % 2;
      const int dy = corner / 2;
      const float x_weight = inside * (dx ? x - left : 1 - (x - left));
      const float weight = x_weight * (dy ? y - top : 1 - (y - top));
      const int source = min(top + dy, height - 1) * width + min(left + dx, width - 1);
      const Octet values = taps[(9 * source + tap) * octets];
      for (int c = 0; c < 8; ++c) sums[c] += weight * values.values[c];
    }
  }

  Octet activated;
  for (int c = 0; c < 8; ++c) activated.values[c] = sums[c] < 0 ? slope * sums[c] : sums[c];
  result[1ll * blockIdx.y * points * octets + thread] = activated;
}
