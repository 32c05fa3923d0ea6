// Turns PVN3D's outputs into labels and votes. See ops/points/cast_votes.py.
#include "points.cuh"
#include "real.cuh"

// Writes each point's label, and its votes for the keypoints and the centre. Each has a thread.
extern "C" __global__ void cast_votes(const Real* logits, int classes, const Real* offsets,
                                      int keypoints, const float3* xyz, const int* distinct,
                                      int points, int* labels, float3* centre_votes,
                                      float3* keypoint_votes) {
  const int in_cloud = blockIdx.x * blockDim.x + threadIdx.x;
  const int point = blockIdx.y * points + in_cloud;
  if (in_cloud >= points) return;
  logits += point * classes;
  offsets += point * 3 * (keypoints + 1);

  bool usable = in_cloud < distinct[blockIdx.y];
  int label = 0;
  for (int c = 0; c < classes; ++c) {
    usable &= isfinite(float(logits[c]));
    if (logits[c] > logits[label]) label = c;
  }

  // The last landmark is the centre.
  for (int landmark = 0; landmark <= keypoints; ++landmark, offsets += 3) {
    const float3 vote = xyz[point] - float3{offsets[0], offsets[1], offsets[2]};
    usable &= isfinite(vote.x + vote.y + vote.z);
    (landmark < keypoints ? keypoint_votes[(blockIdx.y * keypoints + landmark) * points + in_cloud]
                          : centre_votes[point]) = vote;
  }
  labels[point] = usable ? label : 0;
}
