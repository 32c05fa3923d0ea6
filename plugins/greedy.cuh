// This is the serial half of greedy suppression. See ops/greedy.py.
#pragma once

// Walks up to 1,024 boxes in order, and calls `report(box, survived)` for each. One warp calls it.
// `suppresses` has a row of `words` words for each box. Bit j of row i says that box i would
// suppress box j.
template <typename Report>
__device__ void sweep_greedily(const unsigned* suppresses, int words, int count, Report report) {
  const int thread = threadIdx.x;
  unsigned removed = 0;  // Thread w holds the verdicts on boxes 32w to 32w + 31.
  for (int word = 0; word * 32 < count; ++word) {
    // The rows of these 32 boxes are loaded ahead, so that the serial part never waits for memory.
    unsigned rows[32];
#pragma unroll
    for (int bit = 0; bit < 32; ++bit) {
      const int box = word * 32 + bit;
      rows[bit] = box < count && thread < words ? suppresses[box * words + thread] : 0;
    }

    // Every thread follows the verdicts on these 32 boxes.
    unsigned verdicts = __shfl_sync(~0u, removed, word);
#pragma unroll
    for (int bit = 0; bit < 32; ++bit) {
      const unsigned within_word = __shfl_sync(~0u, rows[bit], word);
      if (!(verdicts >> bit & 1)) {
        removed |= rows[bit];
        verdicts |= within_word;
      }
    }
    if (word * 32 + thread < count) report(word * 32 + thread, !(verdicts >> thread & 1));
  }
}
