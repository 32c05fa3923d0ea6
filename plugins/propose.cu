// Decodes the anchors of Faster R-CNN's region proposals. See ops/regions/propose.py.
#include "shifted_box.cuh"

// Writes the box and the score of every anchor of one level, from `first` on among the
// `per_example` anchors of all levels. Each anchor has a thread.
extern "C" __global__ void decode_anchors(const Real* map, int columns, int anchors,
                                          const float4* shapes, int stride_x, int stride_y,
                                          float width, float height, int first, int per_example,
                                          float4* boxes, float* scores) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int cell = index / 3;
  const int in_cell = index % 3;
  if (index >= anchors) return;
  // A cell's 16 channels are three logits, four deltas for each, and a spare one.
  map += 16 * (1ll * blockIdx.y * anchors / 3 + cell);

  const float x = cell % columns * stride_x;
  const float y = cell / columns * stride_y;
  const float4 shape = shapes[in_cell];
  const float4 anchor = {x + shape.x, y + shape.y, x + shape.z, y + shape.w};
  const int place = blockIdx.y * per_example + first + index;
  boxes[place] = shifted_box(anchor, map + 3 + 4 * in_cell, 1, 1, width, height);
  scores[place] = map[in_cell];
}
