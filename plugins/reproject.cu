// This kernel converts colour, undistorts, levels and normalises in one pass.
// See ops/images/reprojection.py.
#include "colour.cuh"
#include "real.cuh"

// A view says where one image lies, and how to sample it.
struct View {
  // These fields come from ops/images/device_image.py.
  const unsigned char* pixels;
  long long row_bytes, pixel_bytes;
  long long red, green, blue;  // Each is the offset of that byte within a pixel.
  long long layout;            // It is a `Layout`, or -1 for whole pixels.
  const unsigned char* mask;
  long long first_row, end_row;  // Only these rows may be read.

  // These fields come from ops/images/view_records.py.
  long long width, height;  // This is the size of the image, not of the view.
  long long equidistant;
  long long across, down;  // Each pixel of the view averages this many samples.
  float level_from_pixel[9];
  float camera_from_level[9];
  float knee, height_ratio, depth_scale;
  float pixel_from_bent[9];
  float coefficients[12];
  float widest_cosine;
  float padding;
};

// Multiplies the 3x3 matrix m by (x, y, 1).
__device__ float3 times(const float* m, float x, float y) {
  return {m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5], m[6] * x + m[7] * y + m[8]};
}

// Bends a ray as the lens does, with OpenCV's coefficients k. In both models, s is a square: of
// the angle, or of the radius. See Projection in sensors/cameras/projection.py.
__device__ float2 through_lens(const View& view, float3 ray) {
  const float* k = view.coefficients;
  if (view.equidistant) {
    const float from_axis = sqrtf(ray.x * ray.x + ray.y * ray.y);
    const float angle = atan2f(from_axis, ray.z);
    const float s = angle * angle;
    const float radius = angle * (1 + s * (k[0] + s * (k[1] + s * (k[2] + s * k[3]))));
    const float scale = __fdividef(radius, fmaxf(from_axis, 1e-9f));
    return {ray.x * scale, ray.y * scale};
  }
  const float x = __fdividef(ray.x, ray.z);
  const float y = __fdividef(ray.y, ray.z);
  const float s = x * x + y * y;
  const float radial =
      __fdividef(1 + s * (k[0] + s * (k[1] + s * k[4])), 1 + s * (k[5] + s * (k[6] + s * k[7])));
  const float gain = radial + 2 * (k[2] * y + k[3] * x);
  return {x * gain + s * (k[3] + k[8] + k[9] * s), y * gain + s * (k[2] + k[10] + k[11] * s)};
}

// Finds the place in the image of a place in the view. It returns false if that is not seen.
__device__ bool find_source(const View& view, float column, float row, float2& place) {
  const float3 level = times(view.level_from_pixel, column, row);
  const float slope = __fdividef(level.y, level.z);
  const float stretched = slope + (view.height_ratio - 1) * fmaxf(slope, view.knee);
  const float3 ray = times(view.camera_from_level, __fdividef(level.x, level.z),
                           __fdividef(stretched, view.depth_scale));
  const float cosine = ray.z * rsqrtf(ray.x * ray.x + ray.y * ray.y + ray.z * ray.z);
  if (cosine <= view.widest_cosine) return false;

  const float2 bent = through_lens(view, ray);
  const float3 pixel = times(view.pixel_from_bent, bent.x, bent.y);
  place = {__fdividef(pixel.x, pixel.z), __fdividef(pixel.y, pixel.z)};
  const int width = view.width;
  const int height = view.height;
  if (!(place.x > -0.5f && place.x < width - 0.5f && place.y > -0.5f && place.y < height - 0.5f))
    return false;
  return !view.mask || view.mask[__float2int_rn(place.y) * width + __float2int_rn(place.x)];
}

// Returns the colour of a pixel of the image, or of the nearest one that may be read.
__device__ uchar3 rgb_of(const View& view, int x, int y) {
  x = min(max(x, 0), int(view.width) - 1);
  y = min(max(y, int(view.first_row)), int(view.end_row) - 1);
  if (view.layout >= 0) return rgb_at(view.pixels, view.layout, view.width, view.height, x, y);
  const unsigned char* pixel = view.pixels + (y * int(view.row_bytes) + x * int(view.pixel_bytes));
  return {__ldg(pixel + view.red), __ldg(pixel + view.green), __ldg(pixel + view.blue)};
}

// Makes the normalised BGR input of each view. A thread averages the bilinear samples of one
// pixel, and blocks run along z over the views.
extern "C" __global__ void reproject(const View* views, const float* mean_and_std, int width,
                                     int height, Real* output) {
  if (!views[blockIdx.z].pixels) return;  // This input is a plain crop, or has no image.
  const View view = views[blockIdx.z];
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= width || row >= height) return;

  const int across = view.across;
  const int down = view.down;
  const float column_step = 1.f / across;
  const float row_step = 1.f / down;
  float bgr[3] = {};
  int seen = 0;
  for (int sample_y = 0; sample_y < down; ++sample_y) {
    for (int sample_x = 0; sample_x < across; ++sample_x) {
      const float sample_column = column + (sample_x + 0.5f) * column_step - 0.5f;
      const float sample_row = row + (sample_y + 0.5f) * row_step - 0.5f;
      float2 place;
      if (!find_source(view, sample_column, sample_row, place)) continue;

      const float left = floorf(place.x);
      const float top = floorf(place.y);
      const float rightward = place.x - left;
      const float downward = place.y - top;
#pragma unroll
      for (int tap = 0; tap < 4; ++tap) {
        const float column_weight = tap & 1 ? rightward : 1 - rightward;
        const float row_weight = tap >> 1 ? downward : 1 - downward;
        const float weight = column_weight * row_weight;
        const uchar3 rgb = rgb_of(view, int(left) + (tap & 1), int(top) + (tap >> 1));
        bgr[0] += weight * rgb.z;
        bgr[1] += weight * rgb.y;
        bgr[2] += weight * rgb.x;
      }
      ++seen;
    }
  }

  // A sample that is not seen counts as the mean colour, which is zero once it is normalised.
  output += ((blockIdx.z * height + row) * width + column) * 3;
  for (int channel = 0; channel < 3; ++channel)
    output[channel] =
        (bgr[channel] - seen * mean_and_std[channel]) / (across * down * mean_and_std[3 + channel]);
}
