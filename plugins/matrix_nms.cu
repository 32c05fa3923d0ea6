// Scores masks, and decays those that better ones overlap. See ops/regions/matrix_nms.py.
//
// A candidate is a float3 of its score (x), its class (y) and the area that it must exceed (z).
#include "real.cuh"
#include "warp.cuh"

// Packs each mask into bits, and writes its area and its score. Each mask has a block. Areas are
// integers, since FP16 ends at 65,504.
extern "C" __global__ void measure(const Octet* logits, int octets, const float3* candidates,
                                   unsigned char* bits, int* areas, float* scores) {
  const long long mask = blockIdx.y * gridDim.x + blockIdx.x;
  const float3 candidate = candidates[mask];
  int area = 0;
  float probability_sum = 0;
  for (int i = threadIdx.x; i < octets && candidate.x > 0; i += blockDim.x) {
    const Octet values = logits[mask * octets + i];
    unsigned inside = 0;
    for (int c = 0; c < 8; ++c) {
      if (values.values[c] > 0) {
        inside |= 1 << c;
        probability_sum += __fdividef(1, 1 + __expf(-values.values[c]));
      }
    }
    bits[mask * octets + i] = inside;
    area += __popc(inside);
  }

  area = block_sum(area);
  probability_sum = block_sum(probability_sum);
  if (threadIdx.x == 0) {
    areas[mask] = area;
    scores[mask] = area > candidate.z ? candidate.x * probability_sum / area : 0;
  }
}

// Writes each ranked mask's IoU with every better one, or 0 if their classes differ, and the
// largest of those. Each rank has a block, in which a warp compares one pair at a time.
extern "C" __global__ void overlap(const Key* bits, int words, const int* areas,
                                   const float3* candidates, int masks, const int* ranked,
                                   float* ious, float* largest_ious) {
  const int rank = blockIdx.x;
  const int row = blockIdx.y * gridDim.x + rank;
  const int first_mask = blockIdx.y * masks;
  ranked += blockIdx.y * gridDim.x;
  bits += 1ll * first_mask * words;
  areas += first_mask;
  candidates += first_mask;
  const int mask = ranked[rank];
  if (mask < 0) return;

  float largest = 0;
  for (int better = threadIdx.x / 32; better < rank; better += blockDim.x / 32) {
    const int other = ranked[better];
    int intersection = 0;
    if (candidates[other].y == candidates[mask].y)
      for (int word = threadIdx.x % 32; word < words; word += 32)
        intersection +=
            __popcll(bits[1ll * mask * words + word] & bits[1ll * other * words + word]);
    intersection = warp_sum(intersection);
    const float iou = float(intersection) / (areas[mask] + areas[other] - intersection);
    if (threadIdx.x % 32 == 0) ious[1ll * row * gridDim.x + better] = iou;
    largest = fmaxf(largest, iou);
  }
  largest = __uint_as_float(block_max(__float_as_uint(largest)));
  if (threadIdx.x == 0) largest_ious[row] = largest;
}

// Multiplies each ranked mask's score by the least factor that a better mask gives it. Each rank
// has a warp.
extern "C" __global__ void decay(const float* ious, const float* largest_ious, const int* ranked,
                                 int ranks, int masks, int linear, const float* scores,
                                 float* decayed) {
  const int rank = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  const int first = blockIdx.y * ranks;
  if (rank >= ranks || ranked[first + rank] < 0) return;

  float factor = 1;
  for (int better = threadIdx.x % 32; better < rank; better += 32) {
    const float iou = ious[1ll * (first + rank) * ranks + better];
    const float largest = largest_ious[first + better];
    if (iou > largest) {
      const float of_pair =
          linear ? (1 - iou) / (1 - largest) : expf(-2 * (iou * iou - largest * largest));
      factor = fminf(factor, of_pair);
    }
  }
  factor = __uint_as_float(~warp_max(~__float_as_uint(factor)));  // This is the warp's minimum.
  const int mask = blockIdx.y * masks + ranked[first + rank];
  if (threadIdx.x % 32 == 0) decayed[mask] = scores[mask] * factor;
}

// Sets every score to 0 before `decay`, which writes only the ranked masks. Each has a thread.
extern "C" __global__ void clear(int masks, float* decayed) {
  const int mask = blockIdx.x * blockDim.x + threadIdx.x;
  if (mask < masks) decayed[blockIdx.y * masks + mask] = 0;
}
