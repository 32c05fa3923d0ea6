// Every thread of a warp, or of a block of whole warps, must call these reductions together.
#pragma once

constexpr unsigned ALL_LANES = 0xffffffff;

// A key holds a value in its high half, and a tie-breaker in its low half. The bits of floats that
// are not negative sort like the floats.
using Key = unsigned long long;
__device__ Key make_key(unsigned high, unsigned low) { return Key(high) << 32 | low; }
__device__ unsigned high_of(Key key) { return key >> 32; }

// Returns the largest value of the warp.
__device__ unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(ALL_LANES, value);
#else
  for (int step = 16; step; step /= 2) value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
#endif
}

// Returns the largest key of the warp, by reducing one half at a time.
__device__ Key warp_max(Key key) {
  const unsigned high = warp_max(high_of(key));
  const unsigned low = warp_max(high_of(key) == high ? unsigned(key) : 0u);
  return make_key(high, low);
}

// Returns the smallest key of the warp.
__device__ Key warp_min(Key key) { return ~warp_max(~key); }

// Returns the sum over each run of RUN_THREADS threads, which by default is the whole warp.
template <int RUN_THREADS = 32, typename T>
__device__ T warp_sum(T value) {
  for (int step = RUN_THREADS / 2; step; step /= 2)
    value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

// Gives thread w of every warp the value of warp w's last thread. The remaining threads get zero.
template <typename T>
__device__ T from_each_warp(T value) {
  __shared__ T values[32];
  __syncthreads();
  if (threadIdx.x % 32 == 31) values[threadIdx.x / 32] = value;
  __syncthreads();
  return threadIdx.x % 32 < blockDim.x / 32 ? values[threadIdx.x % 32] : T();
}

// Returns the largest key of the block.
__device__ Key block_max(Key key) { return warp_max(from_each_warp(warp_max(key))); }

// Returns the sum over the block.
template <typename T>
__device__ T block_sum(T value) {
  return warp_sum(from_each_warp(warp_sum(value)));
}

// Returns the sum over the threads of the block that come before this one.
__device__ int block_sum_before(int value) {
  const int thread_in_warp = threadIdx.x % 32;
  int sum = value;  // It becomes the sum over the warp, up to and including this thread.
  for (int step = 1; step < 32; step *= 2) {
    const int earlier = __shfl_up_sync(ALL_LANES, sum, step);
    if (thread_in_warp >= step) sum += earlier;
  }
  const int warp_total = from_each_warp(sum);
  const int earlier_warps = warp_sum(thread_in_warp < threadIdx.x / 32 ? warp_total : 0);
  return earlier_warps + sum - value;
}
