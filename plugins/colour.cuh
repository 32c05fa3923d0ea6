// These functions convert Bayer mosaics and YUV to RGB, with OpenCV's arithmetic.
// See SubsampledImage in sensors/image.py.
#pragma once

// For the four mosaics, bit 0 is the column of the red sample, and bit 1 is its row.
enum Layout { RGGB, GRBG, GBRG, BGGR, UYVY, YUYV, NV12, NV21 };

// Interpolates one pixel of a mosaic bilinearly. The border repeats the pixel inside it.
__device__ uchar3 from_mosaic(const unsigned char* samples, int layout, int width, int height,
                              int x, int y) {
  x = min(max(x, 1), width - 2);
  y = min(max(y, 1), height - 2);
  const unsigned char* at = samples + y * width + x;
  const int across = at[-1] + at[1];
  const int down = at[-width] + at[width];
  const bool red_column = (x & 1) == (layout & 1);
  const bool red_row = (y & 1) == (layout >> 1);

  int in_row, green, other;  // `in_row` is whichever of red and blue this row samples.
  if (red_column == red_row) {  // The pixel's own sample is red or blue.
    in_row = *at;
    green = (across + down + 2) >> 2;
    other = (at[-width - 1] + at[-width + 1] + at[width - 1] + at[width + 1] + 2) >> 2;
  } else {
    in_row = (across + 1) >> 1;
    green = *at;
    other = (down + 1) >> 1;
  }
  return make_uchar3(red_row ? in_row : other, green, red_row ? other : in_row);
}

// Drops the 20 fractional bits of a sum, and clamps it to a byte.
__device__ unsigned char to_byte(int sum) { return min(max(sum >> 20, 0), 255); }

// Converts from BT.601 with the video range. The coefficients have 20 fractional bits.
__device__ uchar3 from_yuv(int y, int u, int v) {
  y = max(y - 16, 0) * 1220542 + (1 << 19);  // The added half makes `to_byte` round.
  u -= 128;
  v -= 128;
  const unsigned char red = to_byte(y + 1673527 * v);
  const unsigned char green = to_byte(y - 852492 * v - 409993 * u);
  const unsigned char blue = to_byte(y + 2116026 * u);
  return make_uchar3(red, green, blue);
}

// Returns the colour of one pixel of an image in any layout.
__device__ uchar3 rgb_at(const unsigned char* samples, int layout, int width, int height, int x,
                         int y) {
  if (layout <= BGGR) return from_mosaic(samples, layout, width, height, x, y);

  const int pixel = y * width + x;
  if (layout <= YUYV) {  // Two pixels share four bytes, in the order that the layout names.
    const unsigned char* colour = samples + 2 * (pixel & ~1) + (layout == YUYV);
    return from_yuv(samples[2 * pixel + (layout == UYVY)], colour[0], colour[2]);
  }

  // Below the plane of Y, 2x2 pixels share two bytes: U and V in NV12, or V and U in NV21.
  const unsigned char* colour = samples + (height + y / 2) * width + (x & ~1);
  return from_yuv(samples[pixel], colour[layout == NV21], colour[layout == NV12]);
}
