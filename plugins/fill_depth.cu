// Fills the holes of a depth image. The kernels are the steps of ops/points/fill_depth.py.
//
// Each has a thread for each pixel, except `find_tops`. Between the first and the last, an image
// holds inverted depths.
#include "points.cuh"

constexpr float SET = 0.01f;   // A pixel above this many metres is set, and any other is a hole.
constexpr float FARTHEST = 3;  // Depths are subtracted from this one to invert them.

// This thread's pixel, and the filters over the window around it.
struct Pixel {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const int index = (blockIdx.z * HEIGHT + y) * WIDTH + x;
  const bool inside = x < WIDTH && y < HEIGHT;

  // Returns the value at an offset from this pixel. The border is repeated, which leaves a window's
  // maximum and minimum as they are without it.
  __device__ float near(const float* image, int dx, int dy) const {
    const unsigned row_start = (blockIdx.z * HEIGHT + min(max(y + dy, 0), HEIGHT - 1)) * WIDTH;
    return image[row_start + min(max(x + dx, 0), WIDTH - 1)];
  }

  // Returns the maximum of a square window, or its minimum if SIGN is -1.
  template <int RADIUS, int SIGN = 1>
  __device__ float extreme(const float* image) const {
    float most = -INFINITE;
    for (int dy = -RADIUS; dy <= RADIUS; ++dy)
      for (int dx = -RADIUS; dx <= RADIUS; ++dx) most = fmaxf(most, SIGN * near(image, dx, dy));
    return SIGN * most;
  }

  // Returns the median of the 5x5 window. Of 14 of its 25 values, neither the least nor the
  // greatest can be the median. So those two make way for the next value, until one is left.
  __device__ float median(const float* image) const {
    float window[25];
#pragma unroll
    for (int i = 0; i < 25; ++i) window[i] = near(image, i % 5 - 2, i / 5 - 2);
    const auto sort = [](float& a, float& b) {
      const float least = fminf(a, b);
      b = fmaxf(a, b);
      a = least;
    };
#pragma unroll
    for (int round = 0; round < 12; ++round) {
      const int first = 2 * round;
      const int last = 13 + round;
#pragma unroll
      for (int i = first + 1; i <= last; ++i) sort(window[first], window[i]);
#pragma unroll
      for (int i = first + 2; i <= last; ++i) sort(window[i], window[first + 1]);
    }
    return window[24];
  }

  // Returns whether this pixel lies at or below the row that `find_tops` found for its column.
  __device__ bool below(const int* tops) const { return y >= tops[blockIdx.z * WIDTH + x]; }
};

// Inverts the depths, and spreads each of three bands of depth over the farther ones. The nearer a
// band is, the wider is the cross by which it spreads.
extern "C" __global__ void spread_bands(const float* depth, float* out) {
  const Pixel pixel;
  if (!pixel.inside) return;
  const float here = depth[pixel.index];
  float value;
  if (here > SET && here < INFINITE) {
    value = FARTHEST - here;
  } else {
    value = here > 0 && here <= SET ? here : 0;
  }

  const float limits[] = {INFINITE, 2, 1, SET};
#pragma unroll
  for (int band = 0; band < 3; ++band) {
    const auto inverted = [&](float metres) {
      return metres > limits[band + 1] && metres <= limits[band] ? FARTHEST - metres : 0;
    };
    float most = 0;
    for (int step = -band - 1; step <= band + 1; ++step) {
      const float in_row = inverted(pixel.near(depth, step, 0));
      const float in_column = inverted(pixel.near(depth, 0, step));
      most = fmaxf(most, fmaxf(in_row, in_column));
    }
    if (most > SET) value = most;
  }
  out[pixel.index] = value;
}

// Replaces each pixel with the maximum of its 5x5 window.
extern "C" __global__ void dilate(const float* image, float* out) {
  const Pixel pixel;
  if (!pixel.inside) return;
  out[pixel.index] = pixel.extreme<2>(image);
}

// Replaces each pixel with the minimum of its 5x5 window.
extern "C" __global__ void erode(const float* image, float* out) {
  const Pixel pixel;
  if (!pixel.inside) return;
  out[pixel.index] = pixel.extreme<2, -1>(image);
}

// Replaces each pixel that is no hole with the median of its 5x5 window.
extern "C" __global__ void smooth_set(const float* image, float* out) {
  const Pixel pixel;
  if (!pixel.inside) return;
  out[pixel.index] = image[pixel.index] > SET ? pixel.median(image) : image[pixel.index];
}

// Finds the topmost row of each column that is no hole, or 0 if there is none. A block of 32 by 32
// threads searches 32 columns.
extern "C" __global__ void find_tops(const float* image, int* tops) {
  __shared__ int least[32];
  const Pixel pixel;
  if (pixel.y == 0) least[threadIdx.x] = HEIGHT;
  __syncthreads();
  int y = pixel.y;
  while (y < HEIGHT && !(pixel.near(image, 0, y - pixel.y) > SET)) y += 32;
  atomicMin(least + threadIdx.x, y);
  __syncthreads();
  if (pixel.y == 0 && pixel.inside)
    tops[blockIdx.z * WIDTH + pixel.x] = least[threadIdx.x] % HEIGHT;
}

// Fills each hole below the top of its column with the maximum of its 9x9 window.
extern "C" __global__ void fill_widely(const float* image, const int* tops, float* out) {
  const Pixel pixel;
  if (!pixel.inside) return;
  const float value = image[pixel.index];
  out[pixel.index] = value <= SET && pixel.below(tops) ? pixel.extreme<4>(image) : value;
}

// Fills each hole below the top of its column with the maximum of its 5x5 window.
extern "C" __global__ void fill(const float* image, const int* tops, float* out) {
  const Pixel pixel;
  if (!pixel.inside) return;
  const float value = image[pixel.index];
  out[pixel.index] = value < SET && pixel.below(tops) ? pixel.extreme<2>(image) : value;
}

// Replaces each pixel below the top of its column, unless it is a hole, with its window's median.
extern "C" __global__ void smooth_below(const float* image, const int* tops, float* out) {
  const Pixel pixel;
  if (!pixel.inside) return;
  const float value = image[pixel.index];
  out[pixel.index] = value > SET && pixel.below(tops) ? pixel.median(image) : value;
}

// Reflects an index at the borders, without repeating the outermost line.
__device__ int mirrored(int i, int size) { return max(i < size ? abs(i) : 2 * size - 2 - i, 0); }

// Applies OpenCV's bilateral filter where `smooth_below` smoothed, and inverts the depths again.
extern "C" __global__ void finish(const float* image, const float* before_smoothing,
                                  const int* tops, float* depth) {
  const Pixel pixel;
  if (!pixel.inside) return;
  float value = image[pixel.index];
  if (before_smoothing[pixel.index] > SET && pixel.below(tops)) {
    float change = 0;
    float total_weight = 0;
    for (int dy = -2; dy <= 2; ++dy) {
      for (int dx = abs(dy) - 2; dx <= 2 - abs(dy); ++dx) {
        const int mirrored_dx = mirrored(pixel.x + dx, WIDTH) - pixel.x;
        const int mirrored_dy = mirrored(pixel.y + dy, HEIGHT) - pixel.y;
        const float step = pixel.near(image, mirrored_dx, mirrored_dy) - value;
        // The sigmas are 0.5 m and 2 pixels.
        const float weight = __expf(-2 * step * step - (dx * dx + dy * dy) / 8.f);
        change += weight * step;
        total_weight += weight;
      }
    }
    value += change / total_weight;
  }
  depth[pixel.index] = value > SET ? FARTHEST - value : value;
}
