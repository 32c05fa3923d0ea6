// Each point's label and votes. See ops/cast_votes.py.
#include "points.cuh"
#include "real.cuh"

extern "C" __global__ void cast_votes(const Real* logits, int classes, const Real* offsets,
                                      int keypoints, const float3* xyz, const int* distinct,
                                      int points, int* labels, float3* for_centre, float3* for_keypoints) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, point = blockIdx.y * points + i;
  if (i >= points) return;
  logits += point * classes, offsets += point * 3 * (keypoints + 1);
  bool sound = i < distinct[blockIdx.y];
  int label = 0;
  for (int c = 0; c < classes; ++c) {
    sound &= isfinite(float(logits[c]));
    if (logits[c] > logits[label]) label = c;
  }
  for (int k = 0; k <= keypoints; ++k, offsets += 3) {
    const float3 vote = xyz[point] - float3{offsets[0], offsets[1], offsets[2]};
    sound &= isfinite(vote.x + vote.y + vote.z);
    (k < keypoints ? for_keypoints[(blockIdx.y * keypoints + k) * points + i] : for_centre[point]) = vote;
  }
  labels[point] = sound ? label : 0;
}
