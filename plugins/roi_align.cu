// Pools regions from a feature pyramid. See ops/regions/roi_align.py.
#include "real.cuh"

constexpr int BINS = 7;

// The two lines beside one of a side's 14 samples, and their weights.
struct Sample {
  int lines[2];
  float weights[2];

  __device__ Sample(float low, float high, int sample, int size) {
    float place = low + (sample + 0.5f) * (fmaxf(high - low, 1) / (2 * BINS));
    const float inside = place >= -1 && place <= size;
    place = fminf(fmaxf(place, 0), size - 1);
    lines[0] = place;
    lines[1] = min(lines[0] + 1, size - 1);
    weights[1] = inside * (place - lines[0]);
    weights[0] = inside - weights[1];
  }
};

// Writes each bin of each chosen region as the mean of four bilinear samples, from the level that
// suits the region's size. A thread writes eight channels of one bin. The first level, p2, is
// `width` by `height`, and each further one halves that.
extern "C" __global__ void roi_align(const Octet* p2, const Octet* p3, const Octet* p4,
                                     const Octet* p5, int width, int height, int octets,
                                     const float* regions, const int* chosen, Octet* pooled) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int bin = thread / octets;
  if (bin >= BINS * BINS) return;

  // A region starts with its image's index, x1, y1, x2 and y2. A side of 224 pixels suits p4.
  const float* region = regions + 7 * chosen[blockIdx.y];
  const float side = sqrtf((region[3] - region[1]) * (region[4] - region[2]));
  const int level = fminf(fmaxf(floorf(4 + log2f(side / 224) + 1e-6f), 2), 5) - 2;
  const int image = region[0];
  const float scale = 0.25f / (1 << level);
  width >>= level;
  height >>= level;
  const Octet* map = level == 0   ? p2
                     : level == 1 ? p3
                     : level == 2 ? p4
                                  : p5;
  map += 1ll * max(image, 0) * height * width * octets + thread % octets;

  float sums[8] = {};
#pragma unroll
  for (int sample = 0; sample < 4; ++sample) {
    const Sample x(region[1] * scale, region[3] * scale, 2 * (bin % BINS) + sample % 2, width);
    const Sample y(region[2] * scale, region[4] * scale, 2 * (bin / BINS) + sample / 2, height);
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const Octet values = map[(y.lines[corner / 2] * width + x.lines[corner % 2]) * octets];
      const float weight = y.weights[corner / 2] * x.weights[corner % 2];
      for (int c = 0; c < 8; ++c) sums[c] += weight * values.values[c];
    }
  }

  Octet result;
  for (int c = 0; c < 8; ++c) result.values[c] = image < 0 ? 0 : sums[c] / 4;
  pooled[1ll * blockIdx.y * BINS * BINS * octets + thread] = result;
}
