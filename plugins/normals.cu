// Surface normals from each point's nearest neighbours. See ops/normals.py.
//
// The search is exact. It visits regions of 32 tiles, and their tiles of 32 pixels, nearest first,
// until their bounds lie beyond the farthest neighbour.
#include "points.cuh"

constexpr int ACROSS = (WIDTH + 31) / 32, REGIONS = ACROSS * ((HEIGHT + 31) / 32);
constexpr int REGIONS_PER_LANE = (REGIONS + 31) / 32;
constexpr unsigned UNFILLED = 0x7f7fffff;  // Beyond any point, and nearer than an empty tile.

// This lane's pixel of a tile of 8 by 4, or -1 if it has no point.
__device__ int pixel_of(const int* present, int region, int tile) {
  const int x = region % ACROSS * 32 + tile % 4 * 8 + threadIdx.x % 8;
  const int y = region / ACROSS * 32 + tile / 4 * 4 + threadIdx.x % 32 / 8;
  const int pixel = (blockIdx.y * HEIGHT + y) * WIDTH + x;
  return x < WIDTH && y < HEIGHT && present[pixel] ? pixel : -1;
}

// A block for each region, with a warp for each tile.
extern "C" __global__ void bound(const float3* cloud, const int* present, Bounds* tiles, Bounds* regions) {
  const int region = blockIdx.y * REGIONS + blockIdx.x, tile = threadIdx.x / 32;
  Bounds bounds;
  if (const int pixel = pixel_of(present, blockIdx.x, tile); pixel >= 0) bounds = {cloud[pixel], cloud[pixel]};
  bounds.add_other_lanes();
  if (threadIdx.x % 32 == 0) tiles[32 * region + tile] = bounds;
  __syncthreads();
  if (tile) return;
  bounds = tiles[32 * region + threadIdx.x];
  bounds.add_other_lanes();
  if (threadIdx.x == 0) regions[region] = bounds;
}

// The eigenvector of the smallest eigenvalue, by Jacobi rotations.
__device__ float3 flattest_axis(float (&a)[3][3]) {
  float3 axes[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  for (int sweep = 0; sweep < 4; ++sweep) {
#pragma unroll
    for (int p = 0; p < 3; ++p) {
      const int q = (p + 1) % 3, r = (p + 2) % 3;
      if (a[p][q] == 0) continue;
      const float slope = (a[q][q] - a[p][p]) / (2 * a[p][q]);
      const float tangent = copysignf(1, slope) / (fabsf(slope) + sqrtf(slope * slope + 1));
      const float c = rsqrtf(tangent * tangent + 1), s = tangent * c, rp = a[r][p], rq = a[r][q];
      a[p][p] -= tangent * a[p][q], a[q][q] += tangent * a[p][q], a[p][q] = a[q][p] = 0;
      a[r][p] = a[p][r] = c * rp - s * rq, a[r][q] = a[q][r] = s * rp + c * rq;
      const float3 old = axes[p];
      axes[p] = old * c - axes[q] * s, axes[q] = old * s + axes[q] * c;
    }
  }
  if (a[0][0] <= a[1][1] && a[0][0] <= a[2][2]) return axes[0];
  return a[1][1] <= a[2][2] ? axes[1] : axes[2];
}

__device__ Key distance_key(float distance, int index) { return make_key(__float_as_uint(distance), index); }

// A warp for each chosen pixel. Each lane holds up to two of its neighbours.
extern "C" __global__ void normals(const float3* cloud, const int* present, const Bounds* tiles,
                                   const Bounds* regions, const int* chosen, int points, float3* result) {
  const int lane = threadIdx.x % 32;
  int point = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (point >= points) return;
  point += blockIdx.y * points, regions += blockIdx.y * REGIONS, tiles += blockIdx.y * REGIONS * 32;
  const float3 here = cloud[blockIdx.y * HEIGHT * WIDTH + chosen[point]];

  float to_region[REGIONS_PER_LANE];
#pragma unroll
  for (int i = 0; i < REGIONS_PER_LANE; ++i)
    to_region[i] = 32 * i + lane < REGIONS ? regions[32 * i + lane].squared_distance_to(here) : INFINITE;
  Key held[2];
  for (int i = 0; i < 2; ++i) held[i] = 32 * i + lane < NEIGHBOURS ? make_key(UNFILLED, 32 * i + lane) : 0;
  Key farthest = make_key(UNFILLED, NEIGHBOURS - 1);

  for (Key unvisited = 0;;) {
    Key region = ~0ull;
#pragma unroll
    for (int i = 0; i < REGIONS_PER_LANE; ++i)
      if (const Key key = distance_key(to_region[i], 32 * i + lane); key >= unvisited) region = min(region, key);
    region = warp_min(region), unvisited = region + 1;
    if (high_of(region) > high_of(farthest)) break;
    Key to_tile = distance_key(tiles[32 * int(region) + lane].squared_distance_to(here), lane);
    for (Key tile; high_of(tile = warp_min(to_tile)) <= high_of(farthest);) {
      if (tile == to_tile) to_tile = ~0ull;
      const int pixel = pixel_of(present, int(region), int(tile));
      Key key = pixel < 0 ? ~0ull : distance_key(squared_distance(cloud[pixel], here), pixel);
      while (const unsigned nearer = __ballot_sync(ALL_LANES, key < farthest)) {
        const Key taken = __shfl_sync(ALL_LANES, key, __ffs(nearer) - 1);
        if (key == taken) key = ~0ull;
        for (Key& slot : held) slot = slot == farthest ? taken : slot;
        farthest = warp_max(max(held[0], held[1]));
      }
    }
  }

  float3 offsets[2];
  bool filled[2];
  for (int i = 0; i < 2; ++i) {
    filled[i] = 32 * i + lane < NEIGHBOURS && high_of(held[i]) != UNFILLED;
    offsets[i] = filled[i] ? cloud[int(held[i])] - here : float3{};
  }
  const int count = warp_sum(filled[0] + filled[1]);
  const float3 mean = warp_sum(offsets[0] + offsets[1]) * (1.f / count);
  const float3 u = (offsets[0] - mean) * filled[0], v = (offsets[1] - mean) * filled[1];
  const float3 x = warp_sum(u * u.x + v * v.x);
  const float yy = warp_sum(u.y * u.y + v.y * v.y), yz = warp_sum(u.y * u.z + v.y * v.z);
  float scatter[3][3] = {{x.x, x.y, x.z}, {x.y, yy, yz}, {x.z, yz, warp_sum(u.z * u.z + v.z * v.z)}};
  const float3 normal = flattest_axis(scatter);
  const bool away = normal.x * here.x + normal.y * here.y + normal.z * here.z > 0;
  if (lane == 0) result[point] = count < 3 ? float3{} : normal * (away ? -1 : 1);
}
