// Resizes a feature map to one of SOLOv2's grids. See ops/regions/grid_features.py.
#include "real.cuh"

// Writes each cell's resampled features, followed by its coordinates. A thread writes eight
// channels of the output. `down` and `across` are bands, as ops/images/resampling.py makes them.
extern "C" __global__ void grid_features(const Octet* map, int width, int height, int octets,
                                         const float* down, int down_taps, const float* across,
                                         int across_taps, const float2* coordinates, int side,
                                         Octet* grid) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int cell = thread / (octets + 1);
  const int octet = thread % (octets + 1);
  if (cell >= side * side) return;
  down += cell / side * (down_taps + 1);
  across += cell % side * (across_taps + 1);
  map += 1ll * blockIdx.y * height * width * octets + octet;

  float sums[8] = {};
  if (octet == octets) {
    sums[0] = coordinates[cell].x;
    sums[1] = coordinates[cell].y;
  }
  for (int y = 0; y < down_taps && octet < octets; ++y) {
    for (int x = 0; x < across_taps; ++x) {
      const int row_start = min(int(down[0]) + y, height - 1) * width;
      const int source = row_start + min(int(across[0]) + x, width - 1);
      const Octet values = map[source * octets];
      for (int c = 0; c < 8; ++c) sums[c] += down[1 + y] * across[1 + x] * values.values[c];
    }
  }

  Octet result;
  for (int c = 0; c < 8; ++c) result.values[c] = sums[c];
  grid[blockIdx.y * side * side * (octets + 1) + thread] = result;
}
