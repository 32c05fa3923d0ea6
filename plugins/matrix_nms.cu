// Scores masks, and decays those that better ones overlap. See ops/matrix_nms.py.
#include "real.cuh"
#include "warp.cuh"

// A block for each mask. Areas are integers, since FP16 ends at 65,504.
extern "C" __global__ void measure(const Octet* logits, int octets, const float3* candidates,
                                   unsigned char* bits, int* areas, float* scores) {
  const long long mask = blockIdx.y * gridDim.x + blockIdx.x;
  const float3 candidate = candidates[mask];
  int area = 0;
  float softness = 0;
  for (int i = threadIdx.x; i < octets && candidate.x > 0; i += blockDim.x) {
    const Octet values = logits[mask * octets + i];
    unsigned inside = 0;
    for (int c = 0; c < 8; ++c)
      if (values.values[c] > 0) inside |= 1 << c, softness += __fdividef(1, 1 + __expf(-values.values[c]));
    bits[mask * octets + i] = inside, area += __popc(inside);
  }
  area = block_sum(area), softness = block_sum(softness);
  if (threadIdx.x == 0) areas[mask] = area, scores[mask] = area > candidate.z ? candidate.x * softness / area : 0;
}

// Block j finds its IoU with each better mask of its class, a warp at a time, and the largest.
extern "C" __global__ void overlap(const Key* bits, int words, const int* areas, const float3* candidates,
                                   int count, const int* ranked, float* ious, float* largest) {
  const int j = blockIdx.x, row = blockIdx.y * gridDim.x + j, first = blockIdx.y * count;
  ranked += blockIdx.y * gridDim.x, bits += 1ll * first * words, areas += first, candidates += first;
  const int own = ranked[j];
  if (own < 0) return;
  float most = 0;
  for (int i = threadIdx.x / 32; i < j; i += blockDim.x / 32) {
    const int other = ranked[i];
    int shared = 0;
    if (candidates[other].y == candidates[own].y)
      for (int word = threadIdx.x % 32; word < words; word += 32)
        shared += __popcll(bits[1ll * own * words + word] & bits[1ll * other * words + word]);
    shared = warp_sum(shared);
    const float iou = float(shared) / (areas[own] + areas[other] - shared);
    if (threadIdx.x % 32 == 0) ious[1ll * row * gridDim.x + i] = iou;
    most = fmaxf(most, iou);
  }
  most = __uint_as_float(block_max(__float_as_uint(most)));
  if (threadIdx.x == 0) largest[row] = most;
}

// A warp for each rank.
extern "C" __global__ void decay(const float* ious, const float* largest, const int* ranked, int ranks,
                                 int count, int linear, const float* scores, float* decayed) {
  const int j = (blockIdx.x * blockDim.x + threadIdx.x) / 32, first = blockIdx.y * ranks;
  if (j >= ranks || ranked[first + j] < 0) return;
  float factor = 1;
  for (int i = threadIdx.x % 32; i < j; i += 32) {
    const float iou = ious[1ll * (first + j) * ranks + i], own = largest[first + i];
    if (iou > own) factor = fminf(factor, linear ? (1 - iou) / (1 - own) : expf(-2 * (iou * iou - own * own)));
  }
  factor = __uint_as_float(~warp_max(~__float_as_uint(factor)));
  const int mask = blockIdx.y * count + ranked[first + j];
  if (threadIdx.x % 32 == 0) decayed[mask] = scores[mask] * factor;
}

extern "C" __global__ void clear(int count, float* decayed) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) decayed[blockIdx.y * count + i] = 0;
}
