// The box and the score of every anchor of one level. See ops/propose.py.
#include "shifted_box.cuh"

extern "C" __global__ void decode_anchors(const Real* map, int columns, int anchors, const float4* shapes,
                                          int stride_x, int stride_y, float width, float height,
                                          int first, int per_example, float4* boxes, float* scores) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, cell = i / 3, kind = i % 3;
  if (i >= anchors) return;
  map += 16 * (1ll * blockIdx.y * anchors / 3 + cell);
  const float x = cell % columns * stride_x, y = cell / columns * stride_y;
  const float4 shape = shapes[kind], anchor = {x + shape.x, y + shape.y, x + shape.z, y + shape.w};
  const int place = blockIdx.y * per_example + first + i;
  boxes[place] = shifted_box(anchor, map + 3 + 4 * kind, 1, 1, width, height), scores[place] = map[kind];
}
