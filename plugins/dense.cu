// These are the layers that PyTorch runs slowly on channels-last maps. engines/pytorch/kernels.py launches them.
//
// An octet is eight adjacent channels of one pixel, and `octets` is the number of them in a pixel. Unless a kernel
// says otherwise, each thread makes one octet of the result, and blockIdx.y is the example of the batch.
#include "real.cuh"
#include "warp.cuh"

constexpr int GROUPS = 32;

// Runs the first pass of a group norm: each block sums the values and their squares in each group, over its share
// of the pixels. The threads of a block are a multiple of `octets`, so a thread always sees the same channels.
extern "C" __global__ void sum_groups(const Octet* map, int pixels, int octets, float2* partial) {
  __shared__ float2 sums[256 * 8];
  const int rows = blockDim.x / octets;
  const int group_channels = 8 * octets / GROUPS;
  map += 1ll * blockIdx.y * pixels * octets;

  float2 channel_sums[8] = {};
#pragma unroll 4
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixels * octets; i += gridDim.x * blockDim.x) {
    const Octet octet = map[i];
    for (int c = 0; c < 8; ++c) {
      channel_sums[c].x += octet.values[c];
      channel_sums[c].y += octet.values[c] * octet.values[c];
    }
  }
  for (int c = 0; c < 8; ++c) sums[8 * threadIdx.x + c] = channel_sums[c];
  __syncthreads();

  for (int group = threadIdx.x; group < GROUPS; group += blockDim.x) {
    float2 total = {};
    for (int i = 0; i < rows * group_channels; ++i) {
      const float2 term = sums[8 * octets * (i / group_channels) + group * group_channels + i % group_channels];
      total.x += term.x;
      total.y += term.y;
    }
    partial[(blockIdx.y * GROUPS + group) * gridDim.x + blockIdx.x] = total;
  }
}

// Runs the second pass of a group norm, and then a ReLU. It must have the same blocks as `sum_groups`.
extern "C" __global__ void normalise(const Octet* map, int pixels, int octets, const float2* partial,
                                     const Real* weight, const Real* bias, Octet* result) {
  // Eight threads find each group's mean (x) and the inverse of its standard deviation (y).
  __shared__ float2 moments[GROUPS];
  const int group_channels = 8 * octets / GROUPS;
  for (int group = threadIdx.x / 8; group < GROUPS; group += blockDim.x / 8) {
    float sum = 0;
    float squares = 0;
    for (int block = threadIdx.x % 8; block < gridDim.x; block += 8) {
      const float2 term = partial[(blockIdx.y * GROUPS + group) * gridDim.x + block];
      sum += term.x;
      squares += term.y;
    }
    const float mean = warp_sum<8>(sum) / pixels / group_channels;
    const float mean_square = warp_sum<8>(squares) / pixels / group_channels;
    if (threadIdx.x % 8 == 0) moments[group] = {mean, rsqrtf(fmaxf(mean_square - mean * mean, 0) + 1e-5f)};
  }
  __syncthreads();

  float scale[8];
  float shift[8];
  for (int c = 0, channel = threadIdx.x % octets * 8; c < 8; ++c, ++channel) {
    const float2 group_moments = moments[channel / group_channels];
    scale[c] = group_moments.y * weight[channel];
    shift[c] = bias[channel] - group_moments.x * scale[c];
  }

  map += 1ll * blockIdx.y * pixels * octets;
  result += 1ll * blockIdx.y * pixels * octets;
#pragma unroll 4
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixels * octets; i += gridDim.x * blockDim.x) {
    Octet octet = map[i];
    for (int c = 0; c < 8; ++c) octet.values[c] = fmaxf(octet.values[c] * scale[c] + shift[c], 0);
    result[i] = octet;
  }
}

__device__ void add_scaled(float (&sums)[8], const Octet octet, float weight) {
  for (int c = 0; c < 8; ++c) sums[c] += weight * octet.values[c];
}

// Adds the map's bilinear value at x, y to the sums.
__device__ void add_blended(float (&sums)[8], const Octet* map, int width, int height, int octets, float x, float y) {
  const int left = x;
  const int top = y;
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const int dx = corner % 2;
    const int dy = corner / 2;
    const float weight_x = dx ? x - left : 1 - (x - left);
    const float weight_y = dy ? y - top : 1 - (y - top);
    const float weight = weight_x * weight_y;
    add_scaled(sums, map[(min(top + dy, height - 1) * width + min(left + dx, width - 1)) * octets], weight);
  }
}

// Enlarges a map, bilinearly or by the nearest pixel. Along each axis, new pixel i lies at i * step + start in it.
extern "C" __global__ void enlarge(const Octet* map, int width, int height, int octets, int new_width,
                                   int new_height, float step_x, float step_y, float start_x, float start_y,
                                   int nearest, Octet* result) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int pixel = thread / octets;
  if (pixel >= new_width * new_height) return;
  const float x = fmaxf(pixel % new_width * step_x + start_x, 0);
  const float y = fmaxf(pixel / new_width * step_y + start_y, 0);
  map += 1ll * blockIdx.y * height * width * octets + thread % octets;

  Octet blended = map[(int(y) * width + int(x)) * octets];
  if (!nearest) {
    float sums[8] = {};
    add_blended(sums, map, width, height, octets, x, y);
    for (int c = 0; c < 8; ++c) blended.values[c] = sums[c];
  }
  result[1ll * blockIdx.y * new_height * new_width * octets + thread] = blended;
}

// Takes the maximum over each 3x3 window, with a stride of 2 and a padding of 1.
extern "C" __global__ void max_pool(const Octet* map, int width, int height, int octets, Octet* result) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int pixel = thread / octets;
  const int new_width = (width + 1) / 2;
  const int new_height = (height + 1) / 2;
  if (pixel >= new_width * new_height) return;
  map += 1ll * blockIdx.y * height * width * octets + thread % octets;

  float largest[8];
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int x = min(max(pixel % new_width * 2 + tap % 3 - 1, 0), width - 1);
    const int y = min(max(pixel / new_width * 2 + tap / 3 - 1, 0), height - 1);
    const Octet octet = map[(y * width + x) * octets];
    for (int c = 0; c < 8; ++c) largest[c] = tap ? fmaxf(largest[c], octet.values[c]) : float(octet.values[c]);
  }
  Octet pooled;
  for (int c = 0; c < 8; ++c) pooled.values[c] = largest[c];
  result[1ll * blockIdx.y * new_height * new_width * octets + thread] = pooled;
}

// Adds the bias of a convolution that has no ReLU. `size` counts the octets of the whole batch, and `result` may
// be `map`.
extern "C" __global__ void add_bias(const Octet* map, const Octet* bias, int size, int octets, Octet* result) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  Octet octet = map[i];
  const Octet shift = bias[i % octets];
  for (int c = 0; c < 8; ++c) octet.values[c] = octet.values[c] + shift.values[c];
  result[i] = octet;
}

// Scales the channels of each example by its row of `gates`. `size` counts the octets of one example.
extern "C" __global__ void gate(const Octet* map, const Octet* gates, int size, int octets, Octet* result) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  Octet octet = map[1ll * blockIdx.y * size + i];
  const Octet scale = gates[blockIdx.y * octets + i % octets];
  for (int c = 0; c < 8; ++c) octet.values[c] = octet.values[c] * scale.values[c];
  result[1ll * blockIdx.y * size + i] = octet;
}

// Ends a convolution by taps: adds the bias and the residual, either of which may be null, and applies any ReLU.
__device__ Octet finish(float (&sums)[8], const Octet* bias, int octet, const Octet* residual, long long place,
                        int relu) {
  if (bias) add_scaled(sums, bias[octet], 1);
  if (residual) add_scaled(sums, residual[place], 1);
  Octet total;
  for (int c = 0; c < 8; ++c) total.values[c] = relu ? fmaxf(sums[c], 0) : sums[c];
  return total;
}

// Ends a 3x3 convolution whose nine taps were each applied at every pixel, by summing one from each neighbour.
extern "C" __global__ void sum_taps(const Octet* taps, int width, int height, int octets, int dilation,
                                    const Octet* bias, const Octet* residual, int relu, Octet* result) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int pixel = thread / octets;
  if (pixel >= width * height) return;
  taps += 1ll * blockIdx.y * height * width * 9 * octets + thread % octets;

  float sums[8] = {};
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int x = pixel % width + (tap % 3 - 1) * dilation;
    const int y = pixel / width + (tap / 3 - 1) * dilation;
    if (x >= 0 && x < width && y >= 0 && y < height)
      add_scaled(sums, taps[((y * width + x) * 9 + tap) * octets], 1);
  }
  const long long place = 1ll * blockIdx.y * height * width * octets + thread;
  result[place] = finish(sums, bias, thread % octets, residual, place, relu);
}

// The two places of a line, with their weights, that make place `i` once it is enlarged from corner to corner.
// Beyond the enlarged line's ends, both weights are zero.
struct Between {
  int places[2];
  float weights[2];

  __device__ Between(int i, int length, int factor) {
    const float inside = i >= 0 && i < factor * length;
    const float place = min(max(i, 0), factor * length - 1) * ((length - 1.f) / (factor * length - 1));
    places[0] = place;
    places[1] = min(places[0] + 1, length - 1);
    weights[1] = inside * (place - places[0]);
    weights[0] = inside - weights[1];
  }
};

// Ends a 3x3 convolution of an enlarged map, whose taps were applied before the enlargement. A block makes 64
// channels of 32 pixels in row blockIdx.y of example blockIdx.z.
extern "C" __global__ void sum_enlarged_taps(const Octet* taps, int width, int height, int octets, int factor,
                                             const Octet* bias, const Octet* residual, int relu, Octet* result) {
  constexpr int COLUMNS = 32;
  constexpr int OCTETS = 8;
  constexpr int MOST_SOURCES = COLUMNS / 2 + 4;  // A block reads at most this many columns of `taps`.
  __shared__ float4 columns[MOST_SOURCES * 3][2][OCTETS];
  const int channel_tiles = (octets + OCTETS - 1) / OCTETS;
  const int left = blockIdx.x / channel_tiles * COLUMNS;
  const int octet = blockIdx.x % channel_tiles * OCTETS + threadIdx.x;
  const int x = left + threadIdx.y;
  const int y = blockIdx.y;
  const int first = Between(left - 1, width, factor).places[0];
  const int last = Between(left + COLUMNS, width, factor).places[1];
  taps += 1ll * blockIdx.z * height * width * 9 * octets + octet;

  // First enlarge and sum down the columns. Each column of `taps` gives a sum for each of the window's three.
  for (int i = threadIdx.y; i < 3 * (last - first + 1) && octet < octets; i += COLUMNS) {
    float sums[8] = {};
#pragma unroll
    for (int tap = 0; tap < 3; ++tap) {
      const Between row(y + tap - 1, height, factor);
      for (int side = 0; side < 2; ++side) {
        const int pixel = row.places[side] * width + first + i / 3;
        add_scaled(sums, taps[(pixel * 9 + 3 * tap + i % 3) * octets], row.weights[side]);
      }
    }
    for (int half = 0; half < 2; ++half)
      columns[i][half][threadIdx.x] = {sums[4 * half], sums[4 * half + 1], sums[4 * half + 2], sums[4 * half + 3]};
  }
  __syncthreads();

  // Then enlarge and sum along the row.
  if (x >= factor * width || octet >= octets) return;
  float sums[8] = {};
#pragma unroll
  for (int tap = 0; tap < 3; ++tap) {
    const Between column(x + tap - 1, width, factor);
    for (int side = 0; side < 2; ++side)
      for (int half = 0; half < 2; ++half) {
        const float4 part = columns[3 * (column.places[side] - first) + tap][half][threadIdx.x];
        const float values[] = {part.x, part.y, part.z, part.w};
        for (int c = 0; c < 4; ++c) sums[4 * half + c] += column.weights[side] * values[c];
      }
  }
  const long long place = ((1ll * blockIdx.z * gridDim.y + y) * factor * width + x) * octets + octet;
  result[place] = finish(sums, bias, octet, residual, place, relu);
}
