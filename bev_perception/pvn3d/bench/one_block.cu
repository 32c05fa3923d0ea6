// The baseline's point operators, to the original's design: one block for the whole cloud, with all
// data in global memory and channels first.
#include "points.cuh"

// Samples points, each the farthest from those before it. `distances` holds each point's squared
// distance to the nearest sample, and must start large. THREADS must be a power of two.
extern "C" __global__ void farthest_points(const float3* __restrict__ xyz, int points, int samples,
                                           float* __restrict__ distances, int* __restrict__ indices) {
  __shared__ float farthest[THREADS];
  __shared__ int which[THREADS];
  const int t = threadIdx.x;
  int chosen = indices[0] = 0;
  for (int sample = 1; sample < samples; ++sample) {
    // Each thread finds the farthest of its points. Those near the origin are no candidates.
    const float3 latest = xyz[chosen];
    float best = -1;
    int index = 0;
    for (int i = t; i < points; i += THREADS) {
      if (squared_distance(xyz[i], {}) < 1e-3f) continue;
      const float distance = distances[i] = fminf(distances[i], squared_distance(xyz[i], latest));
      if (distance > best) best = distance, index = i;
    }
    farthest[t] = best, which[t] = index;
    __syncthreads();
    // Pairs of threads compare theirs, until the farthest of all is in place 0.
#pragma unroll
    for (int half = THREADS / 2; half; half /= 2) {
      if (t < half && farthest[t + half] > farthest[t]) farthest[t] = farthest[t + half], which[t] = which[t + half];
      __syncthreads();
    }
    chosen = which[0];
    if (t == 0) indices[sample] = chosen;
  }
}

// Lists the first `wanted` points within the radius of each centre. The first hit fills every slot,
// so that spare slots repeat it.
extern "C" __global__ void ball_query(const float3* __restrict__ xyz, int points, const float3* __restrict__ centres,
                                      int balls, float radius, int wanted, int* __restrict__ indices) {
  for (int ball = threadIdx.x; ball < balls; ball += THREADS)
    for (int i = 0, found = 0; i < points && found < wanted; ++i) {
      if (squared_distance(xyz[i], centres[ball]) >= radius * radius) continue;
      for (int slot = found; slot < (found ? found + 1 : wanted); ++slot) indices[ball * wanted + slot] = i;
      ++found;
    }
}

// Finds each point's three nearest known points. Their squared distances are a, b and c, rising.
extern "C" __global__ void three_nearest(const float3* __restrict__ xyz, int points, const float3* __restrict__ known,
                                         int count, int* __restrict__ indices, float* __restrict__ distances) {
  for (int point = threadIdx.x; point < points; point += THREADS) {
    float a = INFINITE, b = INFINITE, c = INFINITE;
    int first = 0, second = 0, third = 0;
    for (int i = 0; i < count; ++i) {
      const float d = squared_distance(xyz[point], known[i]);
      if (d < a) c = b, third = second, b = a, second = first, a = d, first = i;
      else if (d < b) c = b, third = second, b = d, second = i;
      else if (d < c) c = d, third = i;
    }
    reinterpret_cast<int3*>(indices)[point] = {first, second, third};
    reinterpret_cast<float3*>(distances)[point] = {a, b, c};
  }
}
