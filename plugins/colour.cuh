// Bayer mosaics and YUV to RGB, with OpenCV's arithmetic. See SubsampledImage in sensors/image.py.
#pragma once

enum Layout { RGGB, GRBG, GBRG, BGGR, UYVY, YUYV, NV12, NV21 };

// Bilinear. The border repeats the pixel inside it.
__device__ uchar3 from_mosaic(const unsigned char* samples, int layout, int width, int height,
                              int x, int y) {
  x = min(max(x, 1), width - 2), y = min(max(y, 1), height - 2);
  const unsigned char* at = samples + y * width + x;
  const int across = at[-1] + at[1], down = at[-width] + at[width];
  const bool red_column = (x & 1) == (layout & 1), red_row = (y & 1) == (layout >> 1);
  int in_row, green, other;  // `in_row` is whichever of red and blue this row samples.
  if (red_column == red_row) {
    in_row = *at, green = (across + down + 2) >> 2;
    other = (at[-width - 1] + at[-width + 1] + at[width - 1] + at[width + 1] + 2) >> 2;
  } else {
    in_row = (across + 1) >> 1, green = *at, other = (down + 1) >> 1;
  }
  return make_uchar3(red_row ? in_row : other, green, red_row ? other : in_row);
}

__device__ unsigned char to_byte(int sum) { return min(max(sum >> 20, 0), 255); }

// BT.601 with the video range.
__device__ uchar3 from_yuv(int y, int u, int v) {
  y = max(y - 16, 0) * 1220542 + (1 << 19), u -= 128, v -= 128;
  return make_uchar3(to_byte(y + 1673527 * v), to_byte(y - 852492 * v - 409993 * u),
                     to_byte(y + 2116026 * u));
}

__device__ uchar3 rgb_at(const unsigned char* samples, int layout, int width, int height, int x, int y) {
  if (layout <= BGGR) return from_mosaic(samples, layout, width, height, x, y);
  const int pixel = y * width + x;
  if (layout <= YUYV) {
    const unsigned char* colour = samples + 2 * (pixel & ~1) + (layout == YUYV);
    return from_yuv(samples[2 * pixel + (layout == UYVY)], colour[0], colour[2]);
  }
  const unsigned char* colour = samples + (height + y / 2) * width + (x & ~1);
  return from_yuv(samples[pixel], colour[layout == NV21], colour[layout == NV12]);
}
