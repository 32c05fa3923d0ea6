// Boxes from CenterPoint's head maps. See ops/decode.py.
#include "box.cuh"
#include "real.cuh"

constexpr int REGRESSED = 10;

extern "C" __global__ void decode(const Real* heatmap, const Real* regression, const int* indices,
                                  const float* origin, float cell_size, const float* limits,
                                  int count, int width, int classes, Box* boxes) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const int index = max(indices[i], 0), cell = index / classes;
  const Real* v = regression + cell * REGRESSED;
  const Box box = {{(cell % width + float(v[0])) * cell_size + origin[0],
                    (cell / width + float(v[1])) * cell_size + origin[1], v[2]},
                   {expf(v[3]), expf(v[4]), expf(v[5])},
                   atan2f(v[6], v[7]),
                   {v[8], v[9]},
                   1 / (1 + expf(-heatmap[index])),
                   index % classes};

  bool valid = indices[i] >= 0;
  for (int c = 0; c < REGRESSED; ++c) valid &= isfinite(float(v[c]));
  for (int axis = 0; axis < 3; ++axis)
    valid &= box.center[axis] >= limits[axis] && box.center[axis] <= limits[3 + axis] &&
             isfinite(box.size[axis]);
  boxes[i] = valid ? box : Box{{}, {}, 0, {}, 0, -1};
}
