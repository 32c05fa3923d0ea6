// This kernel reads boxes out of CenterPoint's head maps. See ops/bev/decode.py.
#include "box.cuh"
#include "real.cuh"

// A cell holds its offset (2), z, the log size (3), the sine and cosine of yaw, and velocity (2).
constexpr int REGRESSED = 10;

// Makes the box of each index, with a thread for each. One that is not valid gets the label -1.
extern "C" __global__ void decode(const Real* heatmap, const Real* regression, const int* indices,
                                  const float* origin, float cell_size, const float* limits,
                                  int count, int width, int classes, Box* boxes) {
  const int rank = blockIdx.x * blockDim.x + threadIdx.x;
  if (rank >= count) return;
  const int index = max(indices[rank], 0);
  const int cell = index / classes;
  const Real* values = regression + cell * REGRESSED;

  const float x = (cell % width + float(values[0])) * cell_size + origin[0];
  const float y = (cell / width + float(values[1])) * cell_size + origin[1];
  const Box box = {/* center */ {x, y, values[2]},
                   /* size */ {expf(values[3]), expf(values[4]), expf(values[5])},
                   /* yaw */ atan2f(values[6], values[7]),
                   /* velocity */ {values[8], values[9]},
                   /* score */ 1 / (1 + expf(-heatmap[index])),
                   /* label */ index % classes};

  bool valid = indices[rank] >= 0;
  for (int channel = 0; channel < REGRESSED; ++channel) valid &= isfinite(float(values[channel]));
  for (int axis = 0; axis < 3; ++axis)
    valid &= box.center[axis] >= limits[axis] && box.center[axis] <= limits[3 + axis] &&
             isfinite(box.size[axis]);
  boxes[rank] = valid ? box : Box{{}, {}, 0, {}, 0, -1};
}
