// The K largest values above a floor, in order. See ops/top_k.py.
#include "half.cuh"

// 16 bits that sort like the value, above the inverted index. No two keys are equal, so the result
// does not depend on the order in which they were gathered.
using Key = unsigned long long;
constexpr int KEY_BITS = 48;

extern "C" __global__ void gather_keys(const Half* values, int size, const float* floor, Key* keys,
                                       unsigned* count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size || !(values[i] > *floor)) return;
  const unsigned bits = values[i].bits;
  const unsigned ordered = bits & 0x8000 ? 0x10000 - bits : 0x8000 + bits;
  keys[atomicAdd(count, 1)] = Key(ordered) << 32 | ~i;
}

// One block of at least 256 and at least K threads. Also clears the count for the next run.
extern "C" __global__ void select_keys(const Key* keys, unsigned* count, int* indices) {
  __shared__ unsigned histogram[256], wanted, candidates, chosen;
  __shared__ Key prefix, best[K];
  const unsigned size = *count, t = threadIdx.x;
  if (t == 0) prefix = 0, wanted = K, candidates = size, chosen = 0;
  __syncthreads();

  // Radix selection: settle the K-th key a byte at a time, until no tie is left to break.
  for (int shift = KEY_BITS - 8; candidates > wanted; shift -= 8) {
    const Key settled = prefix;
    const unsigned rank = wanted;
    if (t < 256) histogram[t] = 0;
    __syncthreads();
    for (unsigned i = t; i < size; i += blockDim.x)
      if ((keys[i] ^ settled) >> (shift + 8) == 0) atomicAdd(histogram + (keys[i] >> shift & 255), 1);
    __syncthreads();
    if (t < 256 && histogram[t]) {
      unsigned above = 0;
      for (int digit = t + 1; digit < 256; ++digit) above += histogram[digit];
      if (above < rank && rank <= above + histogram[t])
        prefix = settled | Key(t) << shift, wanted = rank - above, candidates = histogram[t];
    }
    __syncthreads();
  }

  for (unsigned i = t; i < size; i += blockDim.x)
    if (keys[i] >= prefix) best[atomicAdd(&chosen, 1)] = keys[i];
  __syncthreads();
  if (t < chosen) {
    int place = 0;
    for (unsigned i = 0; i < chosen; ++i) place += best[i] > best[t];
    indices[place] = ~unsigned(best[t]);
  } else if (t < K) {
    indices[t] = -1;
  }
  if (t == 0) *count = 0;
}
