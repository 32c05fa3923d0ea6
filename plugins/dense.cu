// Layers that PyTorch runs slowly on channels-last maps. See engines/torch_kernels.py.
#include "real.cuh"
#include "warp.cuh"

constexpr int GROUPS = 32;

// A block sums a share of the pixels for each group. It has a whole number of threads for each octet.
extern "C" __global__ void sum_groups(const Octet* map, int pixels, int octets, float2* partial) {
  __shared__ float2 sums[256 * 8];
  const int rows = blockDim.x / octets, per_group = 8 * octets / GROUPS;
  map += 1ll * blockIdx.y * pixels * octets;
  float2 own[8] = {};
#pragma unroll 4
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixels * octets; i += gridDim.x * blockDim.x) {
    const Octet values = map[i];
    for (int c = 0; c < 8; ++c) own[c].x += values.values[c], own[c].y += values.values[c] * values.values[c];
  }
  for (int c = 0; c < 8; ++c) sums[8 * threadIdx.x + c] = own[c];
  __syncthreads();
  for (int group = threadIdx.x; group < GROUPS; group += blockDim.x) {
    float2 total = {};
    for (int i = 0; i < rows * per_group; ++i) {
      const float2 term = sums[8 * octets * (i / per_group) + group * per_group + i % per_group];
      total.x += term.x, total.y += term.y;
    }
    partial[(blockIdx.y * GROUPS + group) * gridDim.x + blockIdx.x] = total;
  }
}

// With the same blocks. Ends with a ReLU.
extern "C" __global__ void normalise(const Octet* map, int pixels, int octets, const float2* partial,
                                     const Real* weight, const Real* bias, Octet* result) {
  __shared__ float2 moments[GROUPS];
  const int per_group = 8 * octets / GROUPS;
  for (int group = threadIdx.x / 8; group < GROUPS; group += blockDim.x / 8) {
    float sum = 0, squares = 0;
    for (int block = threadIdx.x % 8; block < gridDim.x; block += 8) {
      const float2 term = partial[(blockIdx.y * GROUPS + group) * gridDim.x + block];
      sum += term.x, squares += term.y;
    }
    const float mean = warp_sum<8>(sum) / pixels / per_group, square = warp_sum<8>(squares) / pixels / per_group;
    if (threadIdx.x % 8 == 0) moments[group] = {mean, rsqrtf(fmaxf(square - mean * mean, 0) + 1e-5f)};
  }
  __syncthreads();
  float scale[8], shift[8];
  for (int c = 0, channel = threadIdx.x % octets * 8; c < 8; ++c, ++channel) {
    const float2 own = moments[channel / per_group];
    scale[c] = own.y * weight[channel], shift[c] = bias[channel] - own.x * scale[c];
  }
  map += 1ll * blockIdx.y * pixels * octets, result += 1ll * blockIdx.y * pixels * octets;
#pragma unroll 4
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixels * octets; i += gridDim.x * blockDim.x) {
    Octet values = map[i];
    for (int c = 0; c < 8; ++c) values.values[c] = fmaxf(values.values[c] * scale[c] + shift[c], 0);
    result[i] = values;
  }
}

__device__ void add_scaled(float (&sums)[8], const Octet values, float weight) {
  for (int c = 0; c < 8; ++c) sums[c] += weight * values.values[c];
}

// The map's bilinear value at x, y. Its pixels are `pitch` octets apart.
__device__ void add_blended(float (&sums)[8], const Octet* map, int width, int height, int pitch, float x, float y) {
  const int left = x, top = y;
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const int dx = corner % 2, dy = corner / 2;
    const float weight = (dx ? x - left : 1 - (x - left)) * (dy ? y - top : 1 - (y - top));
    add_scaled(sums, map[(min(top + dy, height - 1) * width + min(left + dx, width - 1)) * pitch], weight);
  }
}

// Output pixel i lies at i * step + start in the map. A thread for eight channels of the output.
extern "C" __global__ void enlarge(const Octet* map, int width, int height, int octets, int new_width,
                                   int new_height, float step_x, float step_y, float start_x, float start_y,
                                   int nearest, Octet* result) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, pixel = thread / octets;
  if (pixel >= new_width * new_height) return;
  const float x = fmaxf(pixel % new_width * step_x + start_x, 0), y = fmaxf(pixel / new_width * step_y + start_y, 0);
  map += 1ll * blockIdx.y * height * width * octets + thread % octets;
  Octet blended = map[(int(y) * width + int(x)) * octets];
  if (!nearest) {
    float sums[8] = {};
    add_blended(sums, map, width, height, octets, x, y);
    for (int c = 0; c < 8; ++c) blended.values[c] = sums[c];
  }
  result[1ll * blockIdx.y * new_height * new_width * octets + thread] = blended;
}

// 3x3 with a stride of 2 and a padding of 1. A thread for eight channels of the output.
extern "C" __global__ void max_pool(const Octet* map, int width, int height, int octets, Octet* result) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, pixel = thread / octets;
  const int new_width = (width + 1) / 2, new_height = (height + 1) / 2;
  if (pixel >= new_width * new_height) return;
  map += 1ll * blockIdx.y * height * width * octets + thread % octets;
  float most[8];
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int x = min(max(pixel % new_width * 2 + tap % 3 - 1, 0), width - 1);
    const int y = min(max(pixel / new_width * 2 + tap / 3 - 1, 0), height - 1);
    const Octet values = map[(y * width + x) * octets];
    for (int c = 0; c < 8; ++c) most[c] = tap ? fmaxf(most[c], values.values[c]) : float(values.values[c]);
  }
  Octet pooled;
  for (int c = 0; c < 8; ++c) pooled.values[c] = most[c];
  result[1ll * blockIdx.y * new_height * new_width * octets + thread] = pooled;
}

// For a convolution without a ReLU. `result` may be `map`.
extern "C" __global__ void add_bias(const Octet* map, const Octet* bias, int size, int octets,
                                    Octet* result) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  Octet values = map[i];
  const Octet shift = bias[i % octets];
  for (int c = 0; c < 8; ++c) values.values[c] = values.values[c] + shift.values[c];
  result[i] = values;
}

// Ends a 3x3 convolution whose nine taps were each applied at every pixel, before any enlargement.
// `bias` may be null. A thread for eight channels of the output.
extern "C" __global__ void sum_taps(const Octet* taps, int width, int height, int octets, int new_width,
                                    int new_height, int dilation, const Octet* bias, int relu, Octet* result) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, pixel = thread / octets;
  if (pixel >= new_width * new_height) return;
  taps += 1ll * blockIdx.y * height * width * 9 * octets + thread % octets;
  const float step_x = (width - 1.f) / max(new_width - 1, 1), step_y = (height - 1.f) / max(new_height - 1, 1);
  float sums[8] = {};
  if (bias) add_scaled(sums, bias[thread % octets], 1);
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int x = pixel % new_width + (tap % 3 - 1) * dilation, y = pixel / new_width + (tap / 3 - 1) * dilation;
    if (x < 0 || x >= new_width || y < 0 || y >= new_height) continue;
    if (new_width == width) add_scaled(sums, taps[((y * width + x) * 9 + tap) * octets], 1);
    else add_blended(sums, taps + tap * octets, width, height, 9 * octets, x * step_x, y * step_y);
  }
  Octet total;
  for (int c = 0; c < 8; ++c) total.values[c] = relu ? fmaxf(sums[c], 0) : sums[c];
  result[1ll * blockIdx.y * new_height * new_width * octets + thread] = total;
}
