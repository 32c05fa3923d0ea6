// Picks SOLOv2's candidates and their cells' kernels. See ops/regions/mask_candidates.py.
//
// Each launch is for one grid, whose cells start at `first_cell` among the `cells` of all grids.
#include "real.cuh"

// Scores each pair of a cell and a class, or writes 0 if the class scores higher to the left,
// above, or above to the left. Each pair has a thread.
extern "C" __global__ void find_peaks(const Real* logits, int side, int channels, int classes,
                                      int first_cell, int cells, float* scores) {
  const int pair = blockIdx.x * blockDim.x + threadIdx.x;
  const int cell = pair / classes;
  if (cell >= side * side) return;
  logits += (blockIdx.y * side * side + cell) * channels + pair % classes;

  // At the grid's border, a cell stands in for its missing neighbour.
  const int left = cell % side ? channels : 0;
  const int up = cell / side ? side * channels : 0;
  const float logit = *logits;
  const bool peak = logit >= logits[-left] && logit >= logits[-up] && logit >= logits[-left - up];
  scores[(blockIdx.y * cells + first_cell) * classes + pair] = peak ? 1 / (1 + expf(-logit)) : 0;
}

// Writes the kernel, the score, the class and the least area of each candidate that lies on this
// grid. A thread copies eight channels of one candidate.
extern "C" __global__ void gather_kernels(const Octet* kernels, int octets, int side,
                                          int first_cell, float least_area, const float* scores,
                                          int cells, int classes, const int* best, int count,
                                          Octet* gathered, float3* candidates) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= count * octets) return;
  const int place = blockIdx.y * count + thread / octets;
  const int pair = best[place];
  const int cell = max(pair, 0) / classes - first_cell;
  if (cell < 0 || cell >= side * side) return;

  gathered[place * octets + thread % octets] =
      kernels[(blockIdx.y * side * side + cell) * octets + thread % octets];
  if (thread % octets == 0) {
    const float score = pair < 0 ? 0 : scores[blockIdx.y * cells * classes + pair];
    const float label = max(pair, 0) % classes;
    candidates[place] = {score, label, least_area};
  }
}
