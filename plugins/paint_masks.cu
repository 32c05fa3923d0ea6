// Paints masks at the image's size, and finds their boxes and an image of their ids.
// See ops/regions/paint_masks.py.
#include "real.cuh"
#include "warp.cuh"

constexpr int ROWS = 32;  // A warp paints a tile of 32 by 32.

// Resizes the probabilities of each of the best masks, and writes a bit for each pixel above 0.5.
// Blocks run along x over the tiles, along y over the places, and along z over the batch.
// `down` and `across` are bands with TAPS taps, as ops/images/resampling.py makes them.
extern "C" __global__ void paint(const Real* logits, int masks, int source_width,
                                 int source_height, const int* best, const float* down,
                                 const float* across, int width, int height, unsigned* bits) {
  const int lane = threadIdx.x % 32;
  const int words = (width + 31) / 32;
  const int place = blockIdx.z * gridDim.y + blockIdx.y;
  const int tile = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  const int top = tile / words * ROWS;
  if (best[place] < 0 || top >= height) return;
  logits += 1ll * (blockIdx.z * masks + best[place]) * source_height * source_width;

  // Each thread works down one column of the tile.
  const int column = tile % words * 32 + lane;
  across += min(column, width - 1) * (TAPS + 1);
  float weights[TAPS];
  float lines[TAPS] = {};
  for (int tap = 0; tap < TAPS; ++tap) weights[tap] = across[1 + tap];
  const int left = across[0];

  unsigned word_to_write = 0;  // Thread n writes the tile's row n.
  int next = 0;                // `lines` are the source rows before this one, blended across.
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
    if (lane == row) word_to_write = word;
  }
  if (top + lane < height)
    bits[(1ll * place * height + top + lane) * words + tile % words] = word_to_write;
}

// Writes each painted mask's box, score, class and area, or zeros if it is empty. Each has a block.
extern "C" __global__ void outline(const unsigned* bits, int words, int height, const int* best,
                                   const float* scores, const float3* candidates, int masks,
                                   float* instances) {
  const int place = blockIdx.y * gridDim.x + blockIdx.x;
  const int mask = blockIdx.y * masks + best[place];
  bits += 1ll * place * height * words;

  unsigned edges[4] = {};  // Left and top are inverted, so that all four are maxima.
  int area = 0;
  for (int i = threadIdx.x; i < height * words && best[place] >= 0; i += blockDim.x) {
    const unsigned word = bits[i];
    const unsigned x = i % words * 32;
    const unsigned y = i / words;
    if (!word) continue;
    edges[0] = max(edges[0], ~(x + __ffs(word) - 1));
    edges[1] = max(edges[1], ~y);
    edges[2] = max(edges[2], x + 32 - __clz(word));
    edges[3] = y + 1;
    area += __popc(word);
  }
  area = block_sum(area);
  for (unsigned& edge : edges) edge = block_max(edge);

  if (threadIdx.x) return;
  instances += 7 * place;
  for (int side = 0; side < 4; ++side)
    instances[side] = !area ? 0 : (side < 2 ? ~edges[side] : edges[side]);
  instances[4] = area ? scores[mask] : 0;
  instances[5] = area ? candidates[mask].y : 0;
  instances[6] = area;
}

// Writes each pixel's id, which is the number of the best mask that covers it. Empty masks take no
// number. A thread writes 32 pixels.
extern "C" __global__ void number(const unsigned* bits, int words, int height,
                                  const float* instances, int places, uint4* ids) {
  const int word = blockIdx.x * blockDim.x + threadIdx.x;
  if (word >= height * words) return;

  unsigned uncovered = ~0u;
  unsigned id = 0;
  unsigned quads[8] = {};  // Each holds the ids of four pixels.
#pragma unroll 4
  for (int place = blockIdx.y * places; place < (blockIdx.y + 1) * places; ++place) {
    if (!instances[7 * place + 6]) continue;
    const unsigned taken = uncovered & bits[1ll * place * height * words + word];
    uncovered ^= taken;
    ++id;
    for (int quad = 0; quad < 8; ++quad) {
      // The product and the mask move each of four bits to the bottom of its own byte.
      const unsigned ones = (taken >> 4 * quad & 15) * 0x204081 & 0x1010101;
      quads[quad] += ones * id;
    }
  }
  ids += 2 * (1ll * blockIdx.y * height * words + word);
  ids[0] = {quads[0], quads[1], quads[2], quads[3]};
  ids[1] = {quads[4], quads[5], quads[6], quads[7]};
}
