// SOLOv2's candidates and their kernels. See ops/mask_candidates.py.
#include "real.cuh"

// For one grid, whose cells follow `first` others.
extern "C" __global__ void find_peaks(const Real* logits, int side, int channels, int classes, int first,
                                      int cells, float* scores) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, cell = i / classes;
  if (cell >= side * side) return;
  logits += (blockIdx.y * side * side + cell) * channels + i % classes;
  const int left = cell % side ? channels : 0, up = cell / side ? side * channels : 0;
  const float own = *logits;
  const bool peak = own >= logits[-left] && own >= logits[-up] && own >= logits[-left - up];
  scores[(blockIdx.y * cells + first) * classes + i] = peak ? 1 / (1 + expf(-own)) : 0;
}

// A thread for eight channels of one candidate, which only its own grid's launch writes.
extern "C" __global__ void gather_kernels(const Octet* kernels, int octets, int side, int first, float stride,
                                          const float* scores, int cells, int classes, const int* best,
                                          int count, Octet* gathered, float3* candidates) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= count * octets) return;
  const int place = blockIdx.y * count + thread / octets, index = best[place];
  const int cell = max(index, 0) / classes - first;
  if (cell < 0 || cell >= side * side) return;
  gathered[place * octets + thread % octets] = kernels[(blockIdx.y * side * side + cell) * octets + thread % octets];
  if (thread % octets == 0)
    candidates[place] = {index < 0 ? 0 : scores[blockIdx.y * cells * classes + index], float(max(index, 0) % classes), stride};
}
