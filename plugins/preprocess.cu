// This kernel resizes, crops and normalises images. See ops/images/preprocess.py.
#include "real.cuh"

// A source says where one image lies, and how to resize it. Its tap tables are laid out as
// [first, end, weights...][output position], and come from ops/images/crop.py.
struct Source {
  const unsigned char* pixels;
  const int* column_taps;
  const int* row_taps;
  long long row_bytes, pixel_bytes;
  long long red, green, blue;  // Each is the offset of that byte within a pixel.
};

constexpr int PRECISION = 22;  // Pillow's weights have this many fractional bits.
constexpr int ROUNDING = 1 << (PRECISION - 1);
constexpr int CHUNK = 64;  // Shared memory holds this many rows of the horizontal pass.

// Drops the fractional bits of a sum, and clamps it to a byte.
__device__ unsigned char to_byte(int sum) { return min(max(sum >> PRECISION, 0), 255); }

// The macro FILTER is one of these.
enum Filter { PILLOW, OPENCV, FLOAT };

// Samples one channel bilinearly. `across` and `down` point to the output pixel's columns of the
// tap tables. Each has two weights, which are floats, and are both zero outside the image.
// With OPENCV, the weights get 11 fractional bits, and the sums are rounded as OpenCV rounds them.
__device__ float bilinear(const unsigned char* channel, const Source& source, const int* across,
                          int width, const int* down, int height) {
  const auto weight = [](const int* bits) {
    return FILTER == OPENCV ? rintf(2048 * __int_as_float(*bits)) : __int_as_float(*bits);
  };
  float sum = 0;
  for (int tap = 0; tap < 2; ++tap) {
    // Tap 0 reads the row `first`, and tap 1 the row `end - 1`.
    const unsigned char* row = channel + (down[tap * height] - tap) * source.row_bytes;
    const float line = row[across[0] * source.pixel_bytes] * weight(across + 2 * width) +
                       row[(across[width] - 1) * source.pixel_bytes] * weight(across + 3 * width);
    const float share = weight(down + (2 + tap) * height);
    sum += FILTER == OPENCV ? int(share) * (int(line) >> 4) >> 16 : share * line;
  }
  return FILTER == OPENCV ? (int(sum) + 2) >> 2 : sum;
}

// Makes the normalised BGR input of each source, whose `pixels` are counted from `base`.
//
// A block makes one tile, and blocks run along z over the sources. The rows of Pillow's horizontal
// pass go through shared memory, CHUNK at a time, so the scale has no limit.
extern "C" __global__ void preprocess(long long base, const Source* sources,
                                      const float* mean_and_std, int width, int height,
                                      Real* output) {
  __shared__ uchar4 narrowed[CHUNK][TILE_COLUMNS];
  Source source = sources[blockIdx.z];
  source.pixels += base;
  const int top = blockIdx.y * TILE_ROWS;
  const int bottom = min(top + TILE_ROWS, height) - 1;
  const int column = blockIdx.x * TILE_COLUMNS + threadIdx.x;
  const int row = top + threadIdx.y;
  const bool inside = column < width && row < height;
  output += ((blockIdx.z * height + row) * width + column) * 3;

  if (!source.column_taps) {  // The camera gave no image, or reproject.cu makes this input.
    for (int channel = 0; inside && channel < 3; ++channel) output[channel] = 0.f;
    return;
  }

  const int* across = source.column_taps + min(column, width - 1);
  const int* down = source.row_taps + min(row, bottom);
  if (FILTER != PILLOW) {
    const bool seen =
        (across[2 * width] | across[3 * width]) && (down[2 * height] | down[3 * height]);
    const long long offsets[] = {source.blue, source.green, source.red};
    for (int channel = 0; inside && channel < 3; ++channel) {
      const float value =
          bilinear(source.pixels + offsets[channel], source, across, width, down, height);
      output[channel] = seen ? (value - mean_and_std[channel]) / mean_and_std[3 + channel] : 0;
    }
    return;
  }

  const int first_column = across[0];
  const int columns = across[width] - first_column;
  const int first_row = down[0];
  const int end_row = down[height];
  const int tile_end = source.row_taps[height + bottom];

  int bgr[3] = {ROUNDING, ROUNDING, ROUNDING};
  for (int start = source.row_taps[top]; start < tile_end; start += CHUNK) {
    const int end = min(start + CHUNK, tile_end);

    // The horizontal pass narrows the chunk's source rows to the tile's columns.
    for (int y = start + threadIdx.y; y < end; y += TILE_ROWS) {
      const unsigned char* pixel =
          source.pixels + y * source.row_bytes + first_column * source.pixel_bytes;
      int blue = ROUNDING;
      int green = ROUNDING;
      int red = ROUNDING;
      for (int tap = 0; tap < columns; ++tap, pixel += source.pixel_bytes) {
        const int weight = __ldg(across + (2 + tap) * width);
        blue += weight * __ldg(pixel + source.blue);
        green += weight * __ldg(pixel + source.green);
        red += weight * __ldg(pixel + source.red);
      }
      narrowed[y - start][threadIdx.x] = {to_byte(blue), to_byte(green), to_byte(red), 0};
    }
    __syncthreads();

    // The vertical pass adds those of the chunk's rows that this output pixel taps.
    for (int y = max(start, first_row); y < min(end, end_row); ++y) {
      const int weight = __ldg(down + (2 + y - first_row) * height);
      const uchar4 pixel = narrowed[y - start][threadIdx.x];
      bgr[0] += weight * pixel.x;
      bgr[1] += weight * pixel.y;
      bgr[2] += weight * pixel.z;
    }
    __syncthreads();
  }

  if (!inside) return;
  for (int channel = 0; channel < 3; ++channel)
    output[channel] = (to_byte(bgr[channel]) - mean_and_std[channel]) / mean_and_std[3 + channel];
}
