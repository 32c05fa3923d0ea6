// Masks at the image's size, with their boxes and an image of ids. See ops/paint_masks.py.
#include "real.cuh"
#include "warp.cuh"

constexpr int ROWS = 32;  // A warp paints a tile of 32 by 32.

// Blocks run along x over the tiles, along y over the masks, and along z over the batch.
// Bands are those of ops/resampling.py, with TAPS taps.
extern "C" __global__ void paint(const Real* logits, int count, int source_width, int source_height,
                                 const int* best, const float* down, const float* across, int width,
                                 int height, unsigned* bits) {
  const int lane = threadIdx.x % 32, words = (width + 31) / 32, mask = blockIdx.z * gridDim.y + blockIdx.y;
  const int tile = (blockIdx.x * blockDim.x + threadIdx.x) / 32, top = tile / words * ROWS;
  if (best[mask] < 0 || top >= height) return;
  logits += 1ll * (blockIdx.z * count + best[mask]) * source_height * source_width;
  const int column = tile % words * 32 + lane;
  across += min(column, width - 1) * (TAPS + 1);
  float weights[TAPS], lines[TAPS] = {};
  for (int tap = 0; tap < TAPS; ++tap) weights[tap] = across[1 + tap];
  const int left = across[0];

  unsigned own_row = 0;
  int next = 0;  // `lines` are the source rows before this one, blended across.
  for (int row = 0; row < min(ROWS, height - top); ++row) {
    const float* band = down + (top + row) * (TAPS + 1);
    for (next = max(next, int(band[0])); next < int(band[0]) + TAPS; ++next) {
      const Real* source = logits + min(next, source_height - 1) * source_width;
      float sum = 0;
      for (int tap = 0; tap < TAPS; ++tap)
        sum += __fdividef(weights[tap], 1 + __expf(-source[min(left + tap, source_width - 1)]));
      for (int tap = 0; tap < TAPS; ++tap) lines[tap] = tap + 1 < TAPS ? lines[tap + 1] : sum;
    }
    float probability = 0;
    for (int tap = 0; tap < TAPS; ++tap) probability += band[1 + tap] * lines[tap];
    const unsigned word = __ballot_sync(ALL_LANES, column < width && probability > 0.5f);
    if (lane == row) own_row = word;
  }
  if (top + lane < height) bits[(1ll * mask * height + top + lane) * words + tile % words] = own_row;
}

// A block for each mask.
extern "C" __global__ void outline(const unsigned* bits, int words, int height, const int* best,
                                   const float* scores, const float3* candidates, int count, float* found) {
  const int mask = blockIdx.y * gridDim.x + blockIdx.x, own = blockIdx.y * count + best[mask];
  bits += 1ll * mask * height * words;
  unsigned edges[4] = {};  // Left and top are inverted, so that all four are maxima.
  int area = 0;
  for (int i = threadIdx.x; i < height * words && best[mask] >= 0; i += blockDim.x) {
    const unsigned word = bits[i], x = i % words * 32, y = i / words;
    if (!word) continue;
    edges[0] = max(edges[0], ~(x + __ffs(word) - 1)), edges[1] = max(edges[1], ~y);
    edges[2] = max(edges[2], x + 32 - __clz(word)), edges[3] = y + 1, area += __popc(word);
  }
  area = block_sum(area);
  for (unsigned& edge : edges) edge = block_max(edge);
  if (threadIdx.x) return;
  found += 7 * mask;
  for (int side = 0; side < 4; ++side) found[side] = !area ? 0 : side < 2 ? ~edges[side] : edges[side];
  found[4] = area ? scores[own] : 0, found[5] = area ? candidates[own].y : 0, found[6] = area;
}

// A thread for 32 pixels. Better masks lie on top, and empty ones take no id.
extern "C" __global__ void number(const unsigned* bits, int words, int height, const float* found, int masks,
                                  uint4* ids) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= height * words) return;
  unsigned free = ~0u, id = 0, quads[8] = {};
#pragma unroll 4
  for (int mask = blockIdx.y * masks; mask < (blockIdx.y + 1) * masks; ++mask) {
    if (!found[7 * mask + 6]) continue;
    const unsigned taken = free & bits[1ll * mask * height * words + i];
    free ^= taken, ++id;
    for (int quad = 0; quad < 8; ++quad) quads[quad] += ((taken >> 4 * quad & 15) * 0x204081 & 0x1010101) * id;
  }
  ids += 2 * (1ll * blockIdx.y * height * words + i);
  ids[0] = {quads[0], quads[1], quads[2], quads[3]}, ids[1] = {quads[4], quads[5], quads[6], quads[7]};
}
