// Points, and the boxes that let a search pass over most of them.
#pragma once
#include "warp.cuh"

#define INFINITE __int_as_float(0x7f800000)

__device__ float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ float3 operator*(float3 a, float b) { return {a.x * b, a.y * b, a.z * b}; }
__device__ float3 xyz_of(const float4& p) { return {p.x, p.y, p.z}; }

template <int LANES = 32>
__device__ float3 warp_sum(float3 p) {
  return {warp_sum<LANES>(p.x), warp_sum<LANES>(p.y), warp_sum<LANES>(p.z)};
}

// Rounded as the original's kernels round it, since the last bit can decide an index.
__device__ float squared_distance(float3 a, float3 b) {
  const float3 d = a - b;
  return fmaf(d.z, d.z, fmaf(d.x, d.x, __fmul_rn(d.y, d.y)));
}

struct Range {
  int start, end;
};

struct Bounds {
  float3 low = {INFINITE, INFINITE, INFINITE}, high = {-INFINITE, -INFINITE, -INFINITE};

  __device__ void add(Bounds other) {
    low = {fminf(low.x, other.low.x), fminf(low.y, other.low.y), fminf(low.z, other.low.z)};
    high = {fmaxf(high.x, other.high.x), fmaxf(high.y, other.high.y), fmaxf(high.z, other.high.z)};
  }

  __device__ void add_other_lanes() {
    for (int step = 16; step; step /= 2) {
      const auto other = [step](float value) { return __shfl_xor_sync(ALL_LANES, value, step); };
      add({{other(low.x), other(low.y), other(low.z)}, {other(high.x), other(high.y), other(high.z)}});
    }
  }

  // Never more than that to a point inside, even after rounding. Infinite if there is none.
  __device__ float squared_distance_to(float3 p) const {
    return squared_distance({fminf(fmaxf(p.x, low.x), high.x), fminf(fmaxf(p.y, low.y), high.y),
                             fminf(fmaxf(p.z, low.z), high.z)},
                            p);
  }
};
