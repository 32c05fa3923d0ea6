// The K largest values above a floor, in order. See ops/top_k.py.
//
// A histogram finds roughly where the K-th lies, so that one block need only select among few.
// Blocks run along x over a segment, along y over the segments, and along z over the batch.
#include "real.cuh"
#include "warp.cuh"

constexpr int THREADS = 1024, BIN_BITS = 12, BINS = 1 << BIN_BITS, SHARE = BINS / THREADS;

struct Segment {
  int start, end;
  long long first;  // Of its example.
  int* histogram;   // From the largest values down, and then the number of keys gathered.

  __device__ Segment(const int* starts, int* counts)
      : start(starts[blockIdx.y]), end(starts[blockIdx.y + 1]), first(1ll * blockIdx.z * starts[gridDim.y]),
        histogram(counts + (blockIdx.z * gridDim.y + blockIdx.y) * (BINS + 1)) {}

  // Bits that sort like the value, above the inverted index. No two keys are equal, so the result
  // does not depend on the order in which they were gathered.
  template <typename Visit>
  __device__ void for_keys(const Real* values, float floor, Visit visit) const {
    for (int i = start + blockIdx.x * THREADS + threadIdx.x; i < end; i += gridDim.x * THREADS) {
      const unsigned bits = __float_as_uint(values[first + i]);
      const unsigned ordered = bits >> 31 ? -bits : bits | 1u << 31;
      if (values[first + i] > floor) visit(make_key(ordered, ~i), ~ordered >> (32 - BIN_BITS));
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    count_values(const Real* values, const int* starts, const float* floor, int* counts) {
  __shared__ int own[BINS];
  const Segment segment(starts, counts);
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) own[bin] = 0;
  __syncthreads();
  segment.for_keys(values, *floor, [&](Key, int bin) { atomicAdd(own + bin, 1); });
  __syncthreads();
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
    if (own[bin]) atomicAdd(segment.histogram + bin, own[bin]);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gather_keys(const Real* values, const int* starts, const float* floor, int* counts, Key* keys) {
  const Segment segment(starts, counts);
  int bins = BINS;
  if (segment.end - segment.start > K) {
    const int* own = segment.histogram + SHARE * threadIdx.x;
    int above = 0, needed = 0;
    for (int i = 0; i < SHARE; ++i) above += own[i];
    above = block_sum_before(above);
    for (int i = 0; i < SHARE; above += own[i++]) needed += above < K;
    bins = block_sum(needed);
  }
  keys += segment.first + segment.start;
  segment.for_keys(values, *floor, [&](Key key, int bin) {
    if (bin < bins) keys[atomicAdd(segment.histogram + BINS, 1)] = key;
  });
}

// One block for each segment. Also clears the counts for the next run.
extern "C" __global__ void __launch_bounds__(THREADS)
    select_keys(const Key* keys, const int* starts, int* counts, int* indices) {
  __shared__ unsigned histogram[256], wanted, candidates, chosen;
  __shared__ Key prefix, best[K];
  const Segment segment(starts, counts);
  keys += segment.first + segment.start, indices += (blockIdx.z * gridDim.y + blockIdx.y) * K;
  const unsigned size = segment.histogram[BINS], t = threadIdx.x;
  if (t == 0) prefix = 0, wanted = K, candidates = size, chosen = 0;
  __syncthreads();
  for (int bin = t; bin <= BINS; bin += THREADS) segment.histogram[bin] = 0;

  // Radix selection: settle the K-th key a byte at a time, until no tie is left to break.
  for (int shift = 56; candidates > wanted; shift -= 8) {
    const Key settled = prefix;
    const unsigned rank = wanted;
    if (t < 256) histogram[t] = 0;
    __syncthreads();
    for (unsigned i = t; i < size; i += THREADS)
      if ((keys[i] ^ settled) >> shift >> 8 == 0) atomicAdd(histogram + (keys[i] >> shift & 255), 1);
    __syncthreads();
    const unsigned digit = 255 - t, own = t < 256 ? histogram[digit] : 0, above = block_sum_before(own);
    if (above < rank && rank <= above + own)
      prefix = settled | Key(digit) << shift, wanted = rank - above, candidates = own;
    __syncthreads();
  }

  for (unsigned i = t; i < size; i += THREADS)
    if (keys[i] >= prefix) best[atomicAdd(&chosen, 1)] = keys[i];
  __syncthreads();
  if (t < chosen) {
    int place = 0;
    for (unsigned i = 0; i < chosen; ++i) place += best[i] > best[t];
    indices[place] = ~unsigned(best[t]);
  } else if (t < K) {
    indices[t] = -1;
  }
}
