// ResNet's first three layers run here in one pass over FP16 images of an even width: a 7x7 convolution with a
// stride of 2 from 3 channels to 64, a ReLU, and 3x3 pooling with a stride of 2.
//
// A row of the window is 21 adjacent values. With a zero weight before them they are 11 aligned pairs, so the
// tensor cores take their operands straight from the image. See `stem_weights` in engines/pytorch/stem.py.
#include "half.cuh"
#include "tensor_cores.cuh"

// A block makes one tile of pooled pixels.
constexpr int POOLED_COLUMNS = 7;
constexpr int POOLED_ROWS = 8;
// For that, it needs these 255 convolved pixels.
constexpr int COLUMNS = 2 * POOLED_COLUMNS + 1;
constexpr int ROWS = 2 * POOLED_ROWS + 1;
// A window has 7 rows of PAIRS, which the tensor cores take in STEPS of 8 pairs.
constexpr int PAIRS = 11;
constexpr int STEPS = 10;
// The patch is the part of the image that a block's windows cover.
constexpr int PATCH_PAIRS = 3 * (COLUMNS - 1) + PAIRS;
constexpr int PATCH_ROWS = 2 * ROWS + 5;
constexpr int THREADS = 256;
// A pixel's 32 pairs of channels are padded to this length, so that pixels start in different banks of shared memory.
constexpr int PITCH = 36;

// Convolves, rectifies and pools one tile in each block. A warp convolves 64 of the tile's pixels for 32 channels.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    stem(const unsigned* images, int width, int height, const uint2* weights, const Half* bias, uint4* pooled) {
  __shared__ unsigned patch[PATCH_ROWS * PATCH_PAIRS];
  __shared__ alignas(16) unsigned convolved[256 * PITCH];
  const int left = 2 * POOLED_COLUMNS * blockIdx.x - 1;
  const int top = 2 * POOLED_ROWS * blockIdx.y - 1;

  // Load the patch, with zeros beyond the image.
  const int row_pairs = 3 * width / 2;
  images += 1ll * blockIdx.z * height * row_pairs;
#pragma unroll
  for (int first = 0; first < PATCH_ROWS * PATCH_PAIRS; first += THREADS) {
    const int i = first + threadIdx.x;
    const int x = 3 * left - 5 + i % PATCH_PAIRS;
    const int y = 2 * top - 3 + i / PATCH_PAIRS;
    if (i < PATCH_ROWS * PATCH_PAIRS)
      patch[i] = x >= 0 && x < row_pairs && y >= 0 && y < height ? images[y * row_pairs + x] : 0;
  }
  __syncthreads();

  // Convolve. A warp's sums are 4 groups (m) of 16 pixels by 4 octets (n) of channels.
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int first_pixel = warp / 2 * 64 + lane / 4;
  const int first_octet = warp % 2 * 4;
  int window_starts[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int pixel = min(first_pixel + 8 * i, COLUMNS * ROWS - 1);
    window_starts[i] = pixel / COLUMNS * 2 * PATCH_PAIRS + pixel % COLUMNS * 3;
  }
  float sums[4][4][4] = {};
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    int offsets[2];
    uint2 step_weights[4];
    for (int i = 0; i < 2; ++i) {
      const int pair = min(8 * step + 4 * i + lane % 4, 7 * PAIRS - 1);
      offsets[i] = pair / PAIRS * PATCH_PAIRS + pair % PAIRS;
    }
    for (int n = 0; n < 4; ++n) step_weights[n] = __ldg(weights + (step * 8 + first_octet + n) * 32 + lane);
#pragma unroll
    for (int m = 0; m < 4; ++m) {
      unsigned operands[4];
      for (int i = 0; i < 4; ++i) operands[i] = patch[window_starts[2 * m + i % 2] + offsets[i / 2]];
      for (int n = 0; n < 4; ++n) multiply_add(sums[m][n], operands, step_weights[n]);
    }
  }

  // Add the bias and rectify. After the ReLU, zeros serve as the pooling's padding, and values sort like their bits.
  const int convolved_width = width / 2;
  const int convolved_height = (height + 1) / 2;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int pixel = first_pixel + 8 * i;
    const int x = left + pixel % COLUMNS;
    const int y = top + pixel / COLUMNS;
    const bool inside = x >= 0 && x < convolved_width && y >= 0 && y < convolved_height;
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const int pair = 4 * (first_octet + n) + lane % 4;
      const float* sum = sums[i / 2][n] + i % 2 * 2;
      const Half low = sum[0] + bias[2 * pair];
      const Half high = sum[1] + bias[2 * pair + 1];
      convolved[pixel * PITCH + pair] = inside ? __vmaxs2(low.bits | unsigned(high.bits) << 16, 0) : 0;
    }
  }
  __syncthreads();

  // Pool, with a thread for eight channels of one pixel.
  const int pooled_width = (convolved_width + 1) / 2;
  const int pooled_height = (convolved_height + 1) / 2;
  for (int i = threadIdx.x; i < POOLED_COLUMNS * POOLED_ROWS * 8; i += THREADS) {
    const int octet = i % 8;
    const int column = i / 8 % POOLED_COLUMNS;
    const int row = i / 8 / POOLED_COLUMNS;
    uint4 largest = {};
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
      const int pixel = (2 * row + tap / 3) * COLUMNS + 2 * column + tap % 3;
      const uint4 pairs = reinterpret_cast<uint4*>(convolved + pixel * PITCH)[octet];
      largest = {__vmaxs2(largest.x, pairs.x), __vmaxs2(largest.y, pairs.y), __vmaxs2(largest.z, pairs.z),
                 __vmaxs2(largest.w, pairs.w)};
    }
    const int x = POOLED_COLUMNS * blockIdx.x + column;
    const int y = POOLED_ROWS * blockIdx.y + row;
    if (x < pooled_width && y < pooled_height)
      pooled[((1ll * blockIdx.z * pooled_height + y) * pooled_width + x) * 8 + octet] = largest;
  }
}
