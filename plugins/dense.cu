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

// The map's bilinear value at x, y.
__device__ void add_blended(float (&sums)[8], const Octet* map, int width, int height, int octets, float x, float y) {
  const int left = x, top = y;
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const int dx = corner % 2, dy = corner / 2;
    const float weight = (dx ? x - left : 1 - (x - left)) * (dy ? y - top : 1 - (y - top));
    add_scaled(sums, map[(min(top + dy, height - 1) * width + min(left + dx, width - 1)) * octets], weight);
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

// Each map's channels are scaled by its row of `gates`.
extern "C" __global__ void gate(const Octet* map, const Octet* gates, int size, int octets, Octet* result) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  Octet values = map[1ll * blockIdx.y * size + i];
  const Octet scale = gates[blockIdx.y * octets + i % octets];
  for (int c = 0; c < 8; ++c) values.values[c] = values.values[c] * scale.values[c];
  result[1ll * blockIdx.y * size + i] = values;
}

// How a convolution by taps ends. `bias` and `residual` may be null.
__device__ Octet finished(float (&sums)[8], const Octet* bias, int octet, const Octet* residual, long long place,
                          int relu) {
  if (bias) add_scaled(sums, bias[octet], 1);
  if (residual) add_scaled(sums, residual[place], 1);
  Octet total;
  for (int c = 0; c < 8; ++c) total.values[c] = relu ? fmaxf(sums[c], 0) : sums[c];
  return total;
}

// Ends a 3x3 convolution whose nine taps were each applied at every pixel. A thread for eight channels.
extern "C" __global__ void sum_taps(const Octet* taps, int width, int height, int octets, int dilation,
                                    const Octet* bias, const Octet* residual, int relu, Octet* result) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, pixel = thread / octets;
  if (pixel >= width * height) return;
  taps += 1ll * blockIdx.y * height * width * 9 * octets + thread % octets;
  float sums[8] = {};
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int x = pixel % width + (tap % 3 - 1) * dilation, y = pixel / width + (tap / 3 - 1) * dilation;
    if (x >= 0 && x < width && y >= 0 && y < height) add_scaled(sums, taps[((y * width + x) * 9 + tap) * octets], 1);
  }
  const long long place = 1ll * blockIdx.y * height * width * octets + thread;
  result[place] = finished(sums, bias, thread % octets, residual, place, relu);
}

// Where place `i` of a line that was enlarged from corner to corner lies in the original.
struct Between {
  int places[2];
  float weights[2];

  __device__ Between(int i, int length, int factor) {
    const float inside = i >= 0 && i < factor * length;
    const float place = min(max(i, 0), factor * length - 1) * ((length - 1.f) / (factor * length - 1));
    places[0] = place, places[1] = min(places[0] + 1, length - 1);
    weights[1] = inside * (place - places[0]), weights[0] = inside - weights[1];
  }
};

// The same for taps that were applied before an enlargement: first down the columns, then along the row.
// A block makes 32 pixels of a row for 64 channels, with a thread for eight channels.
extern "C" __global__ void sum_enlarged_taps(const Octet* taps, int width, int height, int octets, int factor,
                                             const Octet* bias, const Octet* residual, int relu, Octet* result) {
  constexpr int COLUMNS = 32, OCTETS = 8, MOST_SOURCES = COLUMNS / 2 + 4;
  __shared__ float4 columns[MOST_SOURCES * 3][2][OCTETS];
  const int slices = (octets + OCTETS - 1) / OCTETS, left = blockIdx.x / slices * COLUMNS;
  const int octet = blockIdx.x % slices * OCTETS + threadIdx.x, x = left + threadIdx.y, y = blockIdx.y;
  const int first = Between(left - 1, width, factor).places[0], last = Between(left + COLUMNS, width, factor).places[1];
  taps += 1ll * blockIdx.z * height * width * 9 * octets + octet;
  for (int i = threadIdx.y; i < 3 * (last - first + 1) && octet < octets; i += COLUMNS) {
    float sums[8] = {};
#pragma unroll
    for (int tap = 0; tap < 3; ++tap) {
      const Between row(y + tap - 1, height, factor);
      for (int k = 0; k < 2; ++k)
        add_scaled(sums, taps[((row.places[k] * width + first + i / 3) * 9 + 3 * tap + i % 3) * octets], row.weights[k]);
    }
    for (int h = 0; h < 2; ++h) columns[i][h][threadIdx.x] = {sums[4 * h], sums[4 * h + 1], sums[4 * h + 2], sums[4 * h + 3]};
  }
  __syncthreads();
  if (x >= factor * width || octet >= octets) return;
  float sums[8] = {};
#pragma unroll
  for (int tap = 0; tap < 3; ++tap) {
    const Between column(x + tap - 1, width, factor);
    for (int k = 0; k < 2; ++k)
      for (int h = 0; h < 2; ++h) {
        const float4 part = columns[3 * (column.places[k] - first) + tap][h][threadIdx.x];
        const float values[] = {part.x, part.y, part.z, part.w};
        for (int c = 0; c < 4; ++c) sums[4 * h + c] += column.weights[k] * values[c];
      }
  }
  const long long place = ((1ll * blockIdx.z * gridDim.y + y) * factor * width + x) * octets + octet;
  result[place] = finished(sums, bias, octet, residual, place, relu);
}
