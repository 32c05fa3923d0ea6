// This kernel runs before a crop of a distorted image. See Lens in sensors/cameras/lens.py.

// Remaps an image bilinearly as OpenCV does, with a black border and a thread for each pixel.
// `corners` holds each pixel's top left source pixel, and `fractions` its offset from there, in
// 32nds of a pixel, as 32 * y + x.
extern "C" __global__ void undistort(const unsigned char* distorted, const short2* corners,
                                     const unsigned short* fractions, int width, int height,
                                     int channels, unsigned char* pinhole) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  const int pixel = y * width + x;
  const short2 corner = corners[pixel];
  const int right = fractions[pixel] & 31;
  const int below = fractions[pixel] >> 5 & 31;

  for (int channel = 0; channel < channels; ++channel) {
    int sum = 512;  // The four weights add up to 1,024, so this makes the last shift round.
    for (int tap = 0; tap < 4; ++tap) {
      const int column = corner.x + (tap & 1);
      const int row = corner.y + (tap >> 1);
      if (column < 0 || column >= width || row < 0 || row >= height) continue;
      const int column_weight = tap & 1 ? right : 32 - right;
      const int row_weight = tap >> 1 ? below : 32 - below;
      const int weight = column_weight * row_weight;
      sum += weight * distorted[(row * width + column) * channels + channel];
    }
    pinhole[pixel * channels + channel] = sum >> 10;
  }
}
