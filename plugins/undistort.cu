// OpenCV's bilinear remap with fixed-point maps and a black border. See sensors/lens.py.

extern "C" __global__ void undistort(const unsigned char* distorted, const short2* corners,
                                     const unsigned short* fractions, int width, int height,
                                     int channels, unsigned char* pinhole) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  const int pixel = y * width + x;
  const short2 corner = corners[pixel];
  const int right = fractions[pixel] & 31, below = fractions[pixel] >> 5 & 31;
  for (int channel = 0; channel < channels; ++channel) {
    int sum = 512;
    for (int tap = 0; tap < 4; ++tap) {
      const int column = corner.x + (tap & 1), row = corner.y + (tap >> 1);
      if (column < 0 || column >= width || row < 0 || row >= height) continue;
      const int weight = (tap & 1 ? right : 32 - right) * (tap >> 1 ? below : 32 - below);
      sum += weight * distorted[(row * width + column) * channels + channel];
    }
    pinhole[pixel * channels + channel] = sum >> 10;
  }
}
