// ResNet's first three layers in one pass over FP16 images of an even width: a 7x7 convolution with a
// stride of 2 from 3 channels to 64, a ReLU, and 3x3 pooling with a stride of 2.
//
// A row of the window is 21 adjacent values. With a zero weight before them they are 11 aligned pairs,
// so the tensor cores take their operands straight from the image. See `stem_weights`.
#include "half.cuh"
#include "tensor_cores.cuh"

constexpr int POOLED_COLUMNS = 7, POOLED_ROWS = 8;
constexpr int COLUMNS = 2 * POOLED_COLUMNS + 1, ROWS = 2 * POOLED_ROWS + 1;  // 255 pixels.
constexpr int PAIRS = 11, STEPS = 10, PATCH_PAIRS = 3 * (COLUMNS - 1) + PAIRS, PATCH_ROWS = 2 * ROWS + 5;
constexpr int THREADS = 256, PITCH = 36;  // Of a pixel's 32 pairs of channels, so that banks differ.

// A block makes one tile of pooled pixels. A warp convolves 64 of its pixels for 32 channels.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    stem(const unsigned* images, int width, int height, const uint2* weights, const Half* bias, uint4* pooled) {
  __shared__ unsigned patch[PATCH_ROWS * PATCH_PAIRS];
  __shared__ alignas(16) unsigned convolved[256 * PITCH];
  const int left = 2 * POOLED_COLUMNS * blockIdx.x - 1, top = 2 * POOLED_ROWS * blockIdx.y - 1;
  const int row_pairs = 3 * width / 2;
  images += 1ll * blockIdx.z * height * row_pairs;
#pragma unroll
  for (int first = 0; first < PATCH_ROWS * PATCH_PAIRS; first += THREADS) {
    const int i = first + threadIdx.x, x = 3 * left - 5 + i % PATCH_PAIRS, y = 2 * top - 3 + i / PATCH_PAIRS;
    if (i < PATCH_ROWS * PATCH_PAIRS)
      patch[i] = x >= 0 && x < row_pairs && y >= 0 && y < height ? images[y * row_pairs + x] : 0;
  }
  __syncthreads();

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int first_pixel = warp / 2 * 64 + lane / 4, first_octet = warp % 2 * 4;
  int windows[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int pixel = min(first_pixel + 8 * i, COLUMNS * ROWS - 1);
    windows[i] = pixel / COLUMNS * 2 * PATCH_PAIRS + pixel % COLUMNS * 3;
  }
  float sums[4][4][4] = {};
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    int taps[2];
    uint2 b[4];
    for (int i = 0; i < 2; ++i) {
      const int pair = min(8 * step + 4 * i + lane % 4, 7 * PAIRS - 1);
      taps[i] = pair / PAIRS * PATCH_PAIRS + pair % PAIRS;
    }
    for (int n = 0; n < 4; ++n) b[n] = __ldg(weights + (step * 8 + first_octet + n) * 32 + lane);
#pragma unroll
    for (int m = 0; m < 4; ++m) {
      unsigned a[4];
      for (int i = 0; i < 4; ++i) a[i] = patch[windows[2 * m + i % 2] + taps[i / 2]];
      for (int n = 0; n < 4; ++n) multiply_add(sums[m][n], a, b[n]);
    }
  }

  // After the ReLU, zeros serve as the pooling's padding, and values sort like their bits.
  width /= 2, height = (height + 1) / 2;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int pixel = first_pixel + 8 * i, x = left + pixel % COLUMNS, y = top + pixel / COLUMNS;
    const bool inside = x >= 0 && x < width && y >= 0 && y < height;
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const int pair = 4 * (first_octet + n) + lane % 4;
      const float* sum = sums[i / 2][n] + i % 2 * 2;
      const Half low = sum[0] + bias[2 * pair], high = sum[1] + bias[2 * pair + 1];
      convolved[pixel * PITCH + pair] = inside ? __vmaxs2(low.bits | unsigned(high.bits) << 16, 0) : 0;
    }
  }
  __syncthreads();

  width = (width + 1) / 2, height = (height + 1) / 2;
  for (int i = threadIdx.x; i < POOLED_COLUMNS * POOLED_ROWS * 8; i += THREADS) {
    const int octet = i % 8, column = i / 8 % POOLED_COLUMNS, row = i / 8 / POOLED_COLUMNS;
    uint4 most = {};
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
      const int pixel = (2 * row + tap / 3) * COLUMNS + 2 * column + tap % 3;
      const uint4 v = reinterpret_cast<uint4*>(convolved + pixel * PITCH)[octet];
      most = {__vmaxs2(most.x, v.x), __vmaxs2(most.y, v.y), __vmaxs2(most.z, v.z), __vmaxs2(most.w, v.w)};
    }
    const int x = POOLED_COLUMNS * blockIdx.x + column, y = POOLED_ROWS * blockIdx.y + row;
    if (x < width && y < height) pooled[((1ll * blockIdx.z * height + y) * width + x) * 8 + octet] = most;
  }
}
