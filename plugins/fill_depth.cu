// Fills the holes of a depth image. See ops/fill_depth.py, whose steps these are.
#include "points.cuh"

constexpr float SET = 0.01f, FARTHEST = 3;

struct Pixel {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const int index = (blockIdx.z * HEIGHT + y) * WIDTH + x;
  const bool inside = x < WIDTH && y < HEIGHT;

  // Repeating the border leaves a window's maximum and minimum as they are without it.
  __device__ float near(const float* image, int dx, int dy) const {
    return image[(blockIdx.z * HEIGHT + min(max(y + dy, 0), HEIGHT - 1)) * WIDTH + min(max(x + dx, 0), WIDTH - 1)];
  }

  template <int RADIUS, int SIGN = 1>
  __device__ float extreme(const float* image) const {
    float most = -INFINITE;
    for (int dy = -RADIUS; dy <= RADIUS; ++dy)
      for (int dx = -RADIUS; dx <= RADIUS; ++dx) most = fmaxf(most, SIGN * near(image, dx, dy));
    return SIGN * most;
  }

  // Of 14 of the 25 values, neither the least nor the greatest can be the median. So those two
  // make way for the next value, until one is left.
  __device__ float median(const float* image) const {
    float v[25];
#pragma unroll
    for (int i = 0; i < 25; ++i) v[i] = near(image, i % 5 - 2, i / 5 - 2);
    const auto sort = [](float& a, float& b) {
      const float least = fminf(a, b);
      b = fmaxf(a, b), a = least;
    };
#pragma unroll
    for (int round = 0; round < 12; ++round) {
      const int first = 2 * round, last = 13 + round;
#pragma unroll
      for (int i = first + 1; i <= last; ++i) sort(v[first], v[i]);
#pragma unroll
      for (int i = first + 2; i <= last; ++i) sort(v[i], v[first + 1]);
    }
    return v[24];
  }

  __device__ bool below(const int* tops) const { return y >= tops[blockIdx.z * WIDTH + x]; }
};

extern "C" __global__ void spread_bands(const float* depth, float* out) {
  const Pixel p;
  if (!p.inside) return;
  const float own = depth[p.index];
  float value = own > SET && own < INFINITE ? FARTHEST - own : own > 0 && own <= SET ? own : 0;
  const float limits[] = {INFINITE, 2, 1, SET};
#pragma unroll
  for (int band = 0; band < 3; ++band) {
    const auto inverted = [&](float d) { return d > limits[band + 1] && d <= limits[band] ? FARTHEST - d : 0; };
    float most = 0;
    for (int step = -band - 1; step <= band + 1; ++step)
      most = fmaxf(most, fmaxf(inverted(p.near(depth, step, 0)), inverted(p.near(depth, 0, step))));
    if (most > SET) value = most;
  }
  out[p.index] = value;
}

extern "C" __global__ void dilate(const float* image, float* out) {
  if (const Pixel p; p.inside) out[p.index] = p.extreme<2>(image);
}

extern "C" __global__ void erode(const float* image, float* out) {
  if (const Pixel p; p.inside) out[p.index] = p.extreme<2, -1>(image);
}

extern "C" __global__ void smooth_set(const float* image, float* out) {
  if (const Pixel p; p.inside) out[p.index] = image[p.index] > SET ? p.median(image) : image[p.index];
}

// A block of 32 by 32 threads for 32 columns.
extern "C" __global__ void find_tops(const float* image, int* tops) {
  __shared__ int least[32];
  const Pixel p;
  if (p.y == 0) least[threadIdx.x] = HEIGHT;
  __syncthreads();
  int y = p.y;
  while (y < HEIGHT && !(p.near(image, 0, y - p.y) > SET)) y += 32;
  atomicMin(least + threadIdx.x, y);
  __syncthreads();
  if (p.y == 0 && p.inside) tops[blockIdx.z * WIDTH + p.x] = least[threadIdx.x] % HEIGHT;
}

extern "C" __global__ void fill_widely(const float* image, const int* tops, float* out) {
  if (const Pixel p; p.inside)
    out[p.index] = image[p.index] <= SET && p.below(tops) ? p.extreme<4>(image) : image[p.index];
}

extern "C" __global__ void fill(const float* image, const int* tops, float* out) {
  if (const Pixel p; p.inside)
    out[p.index] = image[p.index] < SET && p.below(tops) ? p.extreme<2>(image) : image[p.index];
}

extern "C" __global__ void smooth_below(const float* image, const int* tops, float* out) {
  if (const Pixel p; p.inside)
    out[p.index] = image[p.index] > SET && p.below(tops) ? p.median(image) : image[p.index];
}

__device__ int mirrored(int i, int size) { return max(i < size ? abs(i) : 2 * size - 2 - i, 0); }

// OpenCV's bilateral filter, and the way back to depth.
extern "C" __global__ void finish(const float* image, const float* before_smoothing,
                                  const int* tops, float* depth) {
  const Pixel p;
  if (!p.inside) return;
  float value = image[p.index];
  if (before_smoothing[p.index] > SET && p.below(tops)) {
    float change = 0, total = 0;
    for (int dy = -2; dy <= 2; ++dy)
      for (int dx = abs(dy) - 2; dx <= 2 - abs(dy); ++dx) {
        const float step = p.near(image, mirrored(p.x + dx, WIDTH) - p.x, mirrored(p.y + dy, HEIGHT) - p.y) - value;
        const float weight = __expf(-2 * step * step - (dx * dx + dy * dy) / 8.f);
        change += weight * step, total += weight;
      }
    value += change / total;
  }
  depth[p.index] = value > SET ? FARTHEST - value : value;
}
