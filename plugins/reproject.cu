// Colour conversion, undistortion, levelling and normalisation in one pass. See ops/reprojection.py.
#include "colour.cuh"
#include "real.cuh"

// As ops/device_image.py and ops/view_records.py fill it. A layout of -1 means whole pixels.
struct View {
  const unsigned char* pixels;
  long long row_bytes, pixel_bytes, red, green, blue, layout;
  const unsigned char* mask;
  long long first_row, end_row;
  long long width, height, equidistant, across, down;
  float level_from_pixel[9], camera_from_level[9], knee, height_ratio, depth_scale;
  float pixel_from_bent[9], coefficients[12], widest_cosine, padding;
};

__device__ float3 times(const float* m, float x, float y) {
  return {m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5], m[6] * x + m[7] * y + m[8]};
}

// See Projection in sensors/projection.py.
__device__ float2 through_lens(const View& view, float3 ray) {
  const float* k = view.coefficients;
  if (view.equidistant) {
    const float from_axis = sqrtf(ray.x * ray.x + ray.y * ray.y);
    const float angle = atan2f(from_axis, ray.z), s = angle * angle;
    const float radius = angle * (1 + s * (k[0] + s * (k[1] + s * (k[2] + s * k[3]))));
    const float scale = __fdividef(radius, fmaxf(from_axis, 1e-9f));
    return {ray.x * scale, ray.y * scale};
  }
  const float x = __fdividef(ray.x, ray.z), y = __fdividef(ray.y, ray.z), s = x * x + y * y;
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
  if (ray.z * rsqrtf(ray.x * ray.x + ray.y * ray.y + ray.z * ray.z) <= view.widest_cosine) return false;
  const float2 bent = through_lens(view, ray);
  const float3 pixel = times(view.pixel_from_bent, bent.x, bent.y);
  place = {__fdividef(pixel.x, pixel.z), __fdividef(pixel.y, pixel.z)};
  const int width = view.width, height = view.height;
  if (!(place.x > -0.5f && place.x < width - 0.5f && place.y > -0.5f && place.y < height - 0.5f)) return false;
  return !view.mask || view.mask[__float2int_rn(place.y) * width + __float2int_rn(place.x)];
}

__device__ uchar3 rgb_of(const View& view, int x, int y) {
  x = min(max(x, 0), int(view.width) - 1);
  y = min(max(y, int(view.first_row)), int(view.end_row) - 1);
  if (view.layout >= 0) return rgb_at(view.pixels, view.layout, view.width, view.height, x, y);
  const unsigned char* pixel = view.pixels + (y * int(view.row_bytes) + x * int(view.pixel_bytes));
  return {__ldg(pixel + view.red), __ldg(pixel + view.green), __ldg(pixel + view.blue)};
}

extern "C" __global__ void reproject(const View* views, const float* mean_and_std, int width, int height,
                                     Real* output) {
  if (!views[blockIdx.z].pixels) return;  // This input is a plain crop, or has no image.
  const View view = views[blockIdx.z];
  const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= width || row >= height) return;

  const int across = view.across, down = view.down;
  const float column_step = 1.f / across, row_step = 1.f / down;
  float bgr[3] = {};
  int seen = 0;
  for (int j = 0; j < down; ++j) {
    for (int i = 0; i < across; ++i) {
      float2 place;
      if (!find_source(view, column + (i + 0.5f) * column_step - 0.5f, row + (j + 0.5f) * row_step - 0.5f, place))
        continue;
      const float left = floorf(place.x), top = floorf(place.y);
      const float rightward = place.x - left, downward = place.y - top;
#pragma unroll
      for (int tap = 0; tap < 4; ++tap) {
        const float weight = (tap & 1 ? rightward : 1 - rightward) * (tap >> 1 ? downward : 1 - downward);
        const uchar3 rgb = rgb_of(view, int(left) + (tap & 1), int(top) + (tap >> 1));
        bgr[0] += weight * rgb.z, bgr[1] += weight * rgb.y, bgr[2] += weight * rgb.x;
      }
      ++seen;
    }
  }
  output += ((blockIdx.z * height + row) * width + column) * 3;
  for (int c = 0; c < 3; ++c)
    output[c] = (bgr[c] - seen * mean_and_std[c]) / (across * down * mean_and_std[3 + c]);
}
