// The serial half of greedy suppression. See ops/greedy.py.
#pragma once

// One warp walks up to 1,024 boxes in order. Bit j of row i says that box i would suppress box j.
// Lane w holds the verdicts on boxes 32w to 32w + 31. Each box is reported with whether it survived.
template <typename Report>
__device__ void sweep_greedily(const unsigned* suppresses, int words, int count, Report report) {
  const int lane = threadIdx.x;
  unsigned removed = 0;
  for (int word = 0; word * 32 < count; ++word) {
    unsigned rows[32];  // Loaded ahead, so that the serial part never waits for memory.
#pragma unroll
    for (int bit = 0; bit < 32; ++bit)
      rows[bit] = word * 32 + bit < count && lane < words ? suppresses[(word * 32 + bit) * words + lane] : 0;
    unsigned verdicts = __shfl_sync(~0u, removed, word);
#pragma unroll
    for (int bit = 0; bit < 32; ++bit) {
      const unsigned within_word = __shfl_sync(~0u, rows[bit], word);
      if (!(verdicts >> bit & 1)) removed |= rows[bit], verdicts |= within_word;
    }
    if (word * 32 + lane < count) report(word * 32 + lane, !(verdicts >> lane & 1));
  }
}
