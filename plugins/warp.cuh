// Reductions that every thread of a warp, or of a block of whole warps, must call.
#pragma once

constexpr unsigned ALL_LANES = 0xffffffff;

// A value above a tie-breaker. The bits of floats that are not negative sort like the floats.
using Key = unsigned long long;
__device__ Key make_key(unsigned high, unsigned low) { return Key(high) << 32 | low; }
__device__ unsigned high_of(Key key) { return key >> 32; }

__device__ unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(ALL_LANES, value);
#else
  for (int step = 16; step; step /= 2) value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
#endif
}

__device__ Key warp_max(Key key) {
  const unsigned high = warp_max(high_of(key));
  return make_key(high, warp_max(high_of(key) == high ? unsigned(key) : 0u));
}

__device__ Key warp_min(Key key) { return ~warp_max(~key); }

// Over each run of LANES lanes.
template <int LANES = 32, typename T>
__device__ T warp_sum(T value) {
  for (int step = LANES / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

// Lane w of every warp gets warp w's value, and the remaining lanes get zero.
template <typename T>
__device__ T from_each_warp(T value) {
  __shared__ T values[32];
  __syncthreads();
  if (threadIdx.x % 32 == 31) values[threadIdx.x / 32] = value;
  __syncthreads();
  return threadIdx.x % 32 < blockDim.x / 32 ? values[threadIdx.x % 32] : T();
}

__device__ Key block_max(Key key) { return warp_max(from_each_warp(warp_max(key))); }

template <typename T>
__device__ T block_sum(T value) {
  return warp_sum(from_each_warp(warp_sum(value)));
}

// The sum over the threads before this one.
__device__ int block_sum_before(int value) {
  const int lane = threadIdx.x % 32;
  int sum = value;
  for (int step = 1; step < 32; step *= 2) {
    const int earlier = __shfl_up_sync(ALL_LANES, sum, step);
    if (lane >= step) sum += earlier;
  }
  const int of_warp = from_each_warp(sum);
  return warp_sum(lane < threadIdx.x / 32 ? of_warp : 0) + sum - value;
}
