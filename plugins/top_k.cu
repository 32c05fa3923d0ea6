// These kernels select the K largest values above a floor, in order. See ops/top_k.py.
//
// A histogram finds roughly where the K-th lies, so that one block need only select among few.
// Blocks run along x over a segment, along y over the segments, and along z over the batch.
#include "real.cuh"
#include "warp.cuh"

constexpr int THREADS = 1024;
constexpr int BIN_BITS = 12;
constexpr int BINS = 1 << BIN_BITS;
constexpr int SHARE = BINS / THREADS;  // Each thread sums this many bins.

// A segment is the part of one example that this block works on.
struct Segment {
  int start, end;           // These count from the start of the example.
  long long example_start;  // This counts from the start of the batch.
  // The bins run from the largest values down, and are followed by the number of keys gathered.
  int* histogram;

  __device__ Segment(const int* starts, int* counts)
      : start(starts[blockIdx.y]),
        end(starts[blockIdx.y + 1]),
        example_start(1ll * blockIdx.z * starts[gridDim.y]),
        histogram(counts + (blockIdx.z * gridDim.y + blockIdx.y) * (BINS + 1)) {}

  // Calls `visit(key, bin)` for this thread's share of the values above the floor.
  //
  // A key holds bits that sort like the value, above the inverted index. No two keys are equal, so
  // the result does not depend on the order in which they were gathered.
  template <typename Visit>
  __device__ void for_keys(const Real* values, float floor, Visit visit) const {
    for (int i = start + blockIdx.x * THREADS + threadIdx.x; i < end; i += gridDim.x * THREADS) {
      const unsigned bits = __float_as_uint(values[example_start + i]);
      const unsigned ordered = bits >> 31 ? -bits : bits | 1u << 31;
      if (values[example_start + i] > floor)
        visit(make_key(ordered, ~i), ~ordered >> (32 - BIN_BITS));
    }
  }
};

// Counts each segment's values above the floor into its histogram.
extern "C" __global__ void __launch_bounds__(THREADS)
    count_values(const Real* values, const int* starts, const float* floor, int* counts) {
  __shared__ int block_counts[BINS];
  const Segment segment(starts, counts);
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) block_counts[bin] = 0;
  __syncthreads();
  segment.for_keys(values, *floor, [&](Key, int bin) { atomicAdd(block_counts + bin, 1); });
  __syncthreads();
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
    if (block_counts[bin]) atomicAdd(segment.histogram + bin, block_counts[bin]);
}

// Gathers the keys of each segment's first bins, as far as the bin that holds its K-th value.
extern "C" __global__ void __launch_bounds__(THREADS)
    gather_keys(const Real* values, const int* starts, const float* floor, int* counts, Key* keys) {
  const Segment segment(starts, counts);
  int bins = BINS;
  if (segment.end - segment.start > K) {
    // A bin is needed if fewer than K values lie in the bins before it.
    const int* thread_bins = segment.histogram + SHARE * threadIdx.x;
    int above = 0;
    int needed = 0;
    for (int i = 0; i < SHARE; ++i) above += thread_bins[i];
    above = block_sum_before(above);
    for (int i = 0; i < SHARE; ++i) {
      needed += above < K;
      above += thread_bins[i];
    }
    bins = block_sum(needed);
  }
  keys += segment.example_start + segment.start;
  segment.for_keys(values, *floor, [&](Key key, int bin) {
    if (bin < bins) keys[atomicAdd(segment.histogram + BINS, 1)] = key;
  });
}

// Selects the K largest of the gathered keys and writes their indices in order, with one block for
// each segment. It also clears the counts for the next run.
extern "C" __global__ void __launch_bounds__(THREADS)
    select_keys(const Key* keys, const int* starts, int* counts, int* indices) {
  __shared__ unsigned histogram[256];  // It counts the candidates by their next byte.
  __shared__ unsigned wanted;          // This many of the candidates belong to the K largest.
  __shared__ unsigned candidates;      // This many keys start with the bytes settled so far.
  __shared__ unsigned chosen;          // This many keys are in `best`.
  __shared__ Key prefix;               // It holds the settled bytes of the K-th key.
  __shared__ Key best[K];
  const Segment segment(starts, counts);
  keys += segment.example_start + segment.start;
  indices += (blockIdx.z * gridDim.y + blockIdx.y) * K;
  const unsigned gathered = segment.histogram[BINS];
  const unsigned thread = threadIdx.x;
  if (thread == 0) {
    prefix = 0;
    wanted = K;
    candidates = gathered;
    chosen = 0;
  }
  __syncthreads();
  for (int bin = thread; bin <= BINS; bin += THREADS) segment.histogram[bin] = 0;

  // Radix selection settles the K-th key a byte at a time, until no tie is left to break.
  for (int shift = 56; candidates > wanted; shift -= 8) {
    const Key settled = prefix;
    const unsigned rank = wanted;
    if (thread < 256) histogram[thread] = 0;
    __syncthreads();
    for (unsigned i = thread; i < gathered; i += THREADS) {
      const bool is_candidate = (keys[i] ^ settled) >> shift >> 8 == 0;
      if (is_candidate) atomicAdd(histogram + (keys[i] >> shift & 255), 1);
    }
    __syncthreads();
    const unsigned digit = 255 - thread;
    const unsigned with_digit = thread < 256 ? histogram[digit] : 0;
    const unsigned above = block_sum_before(with_digit);
    if (above < rank && rank <= above + with_digit) {
      prefix = settled | Key(digit) << shift;
      wanted = rank - above;
      candidates = with_digit;
    }
    __syncthreads();
  }

  for (unsigned i = thread; i < gathered; i += THREADS)
    if (keys[i] >= prefix) best[atomicAdd(&chosen, 1)] = keys[i];
  __syncthreads();

  // A key's place in the order is the number of larger keys.
  if (thread < chosen) {
    int place = 0;
    for (unsigned i = 0; i < chosen; ++i) place += best[i] > best[thread];
    indices[place] = ~unsigned(best[thread]);
  } else if (thread < K) {
    indices[thread] = -1;
  }
}
