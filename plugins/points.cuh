// Arithmetic on points, and the boxes that let a search pass over most of them.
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

// This rounds as the original PVN3D's kernels do, since the last bit can decide an index.
__device__ float squared_distance(float3 a, float3 b) {
  const float3 d = a - b;
  return fmaf(d.z, d.z, fmaf(d.x, d.x, __fmul_rn(d.y, d.y)));
}

// The indices from `start` up to, but without, `end`.
struct Range {
  int start, end;
};

// An axis-aligned box around some points. It starts empty.
struct Bounds {
  float3 low = {INFINITE, INFINITE, INFINITE};
  float3 high = {-INFINITE, -INFINITE, -INFINITE};

  // Grows the box to hold another.
  __device__ void add(Bounds other) {
    low = {fminf(low.x, other.low.x), fminf(low.y, other.low.y), fminf(low.z, other.low.z)};
    high = {fmaxf(high.x, other.high.x), fmaxf(high.y, other.high.y), fmaxf(high.z, other.high.z)};
  }

  // Grows the box to hold those of the whole warp, all of whose threads must call it.
  __device__ void add_other_lanes() {
    for (int step = 16; step; step /= 2) {
      const auto other = [step](float value) { return __shfl_xor_sync(ALL_LANES, value, step); };
      add({{other(low.x), other(low.y), other(low.z)},
           {other(high.x), other(high.y), other(high.z)}});
    }
  }

  // The result never exceeds the squared distance to a point inside, even after rounding. It is
  // infinite if the box is empty.
  __device__ float squared_distance_to(float3 p) const {
    const float3 nearest = {fminf(fmaxf(p.x, low.x), high.x),
                            fminf(fmaxf(p.y, low.y), high.y),
                            fminf(fmaxf(p.z, low.z), high.z)};
    return squared_distance(nearest, p);
  }
};
