// A junction is where two of ResNet's bottlenecks meet: a 1x1 convolution from 64 channels to 256, the shortcut,
// a ReLU, and then a 1x1 convolution to NEXT_WIDTH and a ReLU. Memory bounds these layers, and here the wide map
// is not read back. With PROJECTS, the shortcut is a 1x1 convolution from 64 channels too.
//
// Channels go in blocks of 32. `junction_weights` in engines/pytorch/junction.py orders each block so that a
// lane's eight adjacent channels serve as the tensor cores' operands and as their results.
#include "half.cuh"
#include "tensor_cores.cuh"

// These count the blocks of channels in each map, and in all that the first convolution reads.
constexpr int NARROW = 2;
constexpr int WIDE = 4 * NARROW;
constexpr int NEXT = NEXT_WIDTH / 32;
constexpr int INPUTS = NARROW * (1 + PROJECTS);

constexpr int BLOCK_WEIGHTS = 128;  // The weights from one block of channels to another fill this many uint4.
constexpr int READ_AHEAD = 4;       // This many blocks of the shortcut are loaded before they are needed.
constexpr int THREADS = 256;

// A lane's share of one block of channels of 16 pixels: eight channels of two pixels, which are eight apart.
union Tile {
  uint4 octets[2];
  unsigned pairs[2][4];
  Half values[2][8];
};

// A tile's sums in FP32. For each pair of channels, `of` holds the first pixel's two and then the second's.
struct Sums {
  float of[4][4];

  __device__ void add(const Tile& tile) {
    for (int i = 0; i < 16; ++i) of[i % 8 / 2][i / 8 * 2 + i % 2] += tile.values[i / 8][i % 8];
  }

  // Adds the product of a block of input channels and its weights.
  __device__ void add_product(const Tile& tile, const uint4* weights) {
    const auto& [upper, lower] = tile.pairs;
    for (int n = 0; n < 4; ++n) {
      const uint4 b = weights[32 * n + threadIdx.x % 32];
      multiply_add(of[n], {upper[0], lower[0], upper[1], lower[1]}, {b.x, b.y});
      multiply_add(of[n], {upper[2], lower[2], upper[3], lower[3]}, {b.z, b.w});
    }
  }

  // Adds the bias, and returns the sums in FP16 after a ReLU.
  __device__ Tile rectified(const uint4* bias) {
    const uint4 shift = __ldg(bias + threadIdx.x % 4);
    Tile tile = {shift, shift};
    add(tile);
    for (int i = 0; i < 16; ++i) tile.values[i / 8][i % 8] = fmaxf(of[i % 8 / 2][i / 8 * 2 + i % 2], 0);
    return tile;
  }
};

// Computes a junction's `wide` and `next` maps. Each multiprocessor has one block of threads, which keeps both
// layers' weights in shared memory. Its warps take 16 pixels at a time.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    junction(const uint4* narrow, const uint4* shortcut, int pixels, const uint4* both_weights, const uint4* bias,
             const uint4* next_bias, uint4* wide, uint4* next) {
  extern __shared__ uint4 weights[];
  const uint4* next_weights = weights + WIDE * INPUTS * BLOCK_WEIGHTS;
#pragma unroll 16
  for (int i = threadIdx.x; i < WIDE * (INPUTS + NEXT) * BLOCK_WEIGHTS; i += THREADS) weights[i] = both_weights[i];
  __syncthreads();

  const int warp = threadIdx.x / 32;
  for (int start = (warp * gridDim.x + blockIdx.x) * 16; start < pixels; start += gridDim.x * THREADS / 2) {
    const int first_pixel = start + threadIdx.x % 32 / 4;
    // These reach the lane's share of one block of channels, in a map that has `blocks` of them.
    const auto place = [&](int pixel, int blocks, int block) {
      return (1ll * pixel * blocks + block) * 4 + threadIdx.x % 4;
    };
    const auto load = [&](const uint4* map, int blocks, int block) {
      Tile tile;
      for (int i = 0; i < 2; ++i) {
        const int pixel = min(first_pixel + 8 * i, pixels - 1);
        tile.octets[i] = __ldcs(map + place(pixel, blocks, block));
      }
      return tile;
    };
    const auto store = [&](uint4* map, int blocks, int block, const Tile& tile) {
      for (int i = 0; i < 2; ++i) {
        const int pixel = first_pixel + 8 * i;
        if (pixel < pixels) map[place(pixel, blocks, block)] = tile.octets[i];
      }
    };

    Tile inputs[INPUTS];
    Tile shortcuts[READ_AHEAD];
    for (int k = 0; k < INPUTS; ++k) inputs[k] = load(k < NARROW ? narrow : shortcut, NARROW, k % NARROW);
    if (!PROJECTS)
      for (int block = 0; block < READ_AHEAD; ++block) shortcuts[block] = load(shortcut, WIDE, block);

    // Each block of the wide map goes into the second convolution as soon as it is made.
    Sums next_sums[NEXT] = {};
#pragma unroll
    for (int block = 0; block < WIDE; ++block) {
      Sums sums = {};
#pragma unroll
      for (int k = 0; k < INPUTS; ++k) sums.add_product(inputs[k], weights + (block * INPUTS + k) * BLOCK_WEIGHTS);
      if (!PROJECTS) {
        sums.add(shortcuts[block % READ_AHEAD]);
        if (block + READ_AHEAD < WIDE) shortcuts[block % READ_AHEAD] = load(shortcut, WIDE, block + READ_AHEAD);
      }
      const Tile result = sums.rectified(bias + 4 * block);
      store(wide, WIDE, block, result);
#pragma unroll
      for (int n = 0; n < NEXT; ++n)
        next_sums[n].add_product(result, next_weights + (n * WIDE + block) * BLOCK_WEIGHTS);
    }
#pragma unroll
    for (int n = 0; n < NEXT; ++n) store(next, NEXT, n, next_sums[n].rectified(next_bias + 4 * n));
  }
}
