// Estimates surface normals from each point's nearest neighbours. See ops/points/normals.py.
//
// The search is exact. It visits regions of 32 tiles, and their tiles of 32 pixels, nearest first,
// until their bounds lie beyond the farthest neighbour.
#include "points.cuh"

constexpr int ACROSS = (WIDTH + 31) / 32;  // This many regions lie side by side.
constexpr int REGIONS = ACROSS * ((HEIGHT + 31) / 32);
constexpr int REGIONS_PER_LANE = (REGIONS + 31) / 32;
// These are the bits of the largest float, which is beyond any point and nearer than an empty tile.
constexpr unsigned UNFILLED = 0x7f7fffff;

// Returns this thread's pixel of a tile of 8 by 4, or -1 if that has no point.
__device__ int pixel_of(const int* present, int region, int tile) {
  const int x = region % ACROSS * 32 + tile % 4 * 8 + threadIdx.x % 8;
  const int y = region / ACROSS * 32 + tile / 4 * 4 + threadIdx.x % 32 / 8;
  const int pixel = (blockIdx.y * HEIGHT + y) * WIDTH + x;
  return x < WIDTH && y < HEIGHT && present[pixel] ? pixel : -1;
}

// Finds the bounds of the points of each tile and each region. Each region has a block, in which
// each tile has a warp.
extern "C" __global__ void bound(const float3* cloud, const int* present, Bounds* tiles,
                                 Bounds* regions) {
  const int region = blockIdx.y * REGIONS + blockIdx.x;
  const int tile = threadIdx.x / 32;
  Bounds bounds;
  const int pixel = pixel_of(present, blockIdx.x, tile);
  if (pixel >= 0) bounds = {cloud[pixel], cloud[pixel]};
  bounds.add_other_lanes();
  if (threadIdx.x % 32 == 0) tiles[32 * region + tile] = bounds;
  __syncthreads();

  if (tile) return;
  bounds = tiles[32 * region + threadIdx.x];
  bounds.add_other_lanes();
  if (threadIdx.x == 0) regions[region] = bounds;
}

// Returns the eigenvector of a symmetric matrix's smallest eigenvalue. Jacobi rotations make the
// matrix diagonal in place.
__device__ float3 flattest_axis(float (&a)[3][3]) {
  float3 axes[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  for (int sweep = 0; sweep < 4; ++sweep) {
#pragma unroll
    for (int p = 0; p < 3; ++p) {
      // This rotation clears a[p][q].
      const int q = (p + 1) % 3;
      const int r = (p + 2) % 3;
      if (a[p][q] == 0) continue;
      const float slope = (a[q][q] - a[p][p]) / (2 * a[p][q]);
      const float tangent = copysignf(1, slope) / (fabsf(slope) + sqrtf(slope * slope + 1));
      const float cosine = rsqrtf(tangent * tangent + 1);
      const float sine = tangent * cosine;
      const float rp = a[r][p];
      const float rq = a[r][q];
      a[p][p] -= tangent * a[p][q];
      a[q][q] += tangent * a[p][q];
      a[p][q] = a[q][p] = 0;
      a[r][p] = a[p][r] = cosine * rp - sine * rq;
      a[r][q] = a[q][r] = sine * rp + cosine * rq;
      const float3 old_axis = axes[p];
      axes[p] = old_axis * cosine - axes[q] * sine;
      axes[q] = old_axis * sine + axes[q] * cosine;
    }
  }
  if (a[0][0] <= a[1][1] && a[0][0] <= a[2][2]) return axes[0];
  return a[1][1] <= a[2][2] ? axes[1] : axes[2];
}

// Returns a key that sorts by distance, and then by index.
__device__ Key distance_key(float distance, int index) {
  return make_key(__float_as_uint(distance), index);
}

// Finds the nearest points to each chosen pixel's, and writes the normal of their plane. Each
// chosen pixel has a warp, each of whose threads holds up to two of the neighbours.
extern "C" __global__ void normals(const float3* cloud, const int* present, const Bounds* tiles,
                                   const Bounds* regions, const int* chosen, int points,
                                   float3* result) {
  const int lane = threadIdx.x % 32;
  int point = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (point >= points) return;
  point += blockIdx.y * points;
  regions += blockIdx.y * REGIONS;
  tiles += blockIdx.y * REGIONS * 32;
  const float3 here = cloud[blockIdx.y * HEIGHT * WIDTH + chosen[point]];

  float to_region[REGIONS_PER_LANE];
#pragma unroll
  for (int i = 0; i < REGIONS_PER_LANE; ++i) {
    const int region = 32 * i + lane;
    to_region[i] = region < REGIONS ? regions[region].squared_distance_to(here) : INFINITE;
  }
  Key held[2];
  for (int i = 0; i < 2; ++i) {
    const int slot = 32 * i + lane;
    held[i] = slot < NEIGHBOURS ? make_key(UNFILLED, slot) : 0;
  }
  Key farthest = make_key(UNFILLED, NEIGHBOURS - 1);

  // Visit the regions by rising key. All whose keys are below `unvisited` are done.
  for (Key unvisited = 0;;) {
    Key region = ~0ull;
#pragma unroll
    for (int i = 0; i < REGIONS_PER_LANE; ++i) {
      const Key key = distance_key(to_region[i], 32 * i + lane);
      if (key >= unvisited) region = min(region, key);
    }
    region = warp_min(region);
    unvisited = region + 1;
    if (high_of(region) > high_of(farthest)) break;

    // Visit the region's tiles in the same way.
    Key to_tile = distance_key(tiles[32 * int(region) + lane].squared_distance_to(here), lane);
    for (Key tile; high_of(tile = warp_min(to_tile)) <= high_of(farthest);) {
      if (tile == to_tile) to_tile = ~0ull;
      const int pixel = pixel_of(present, int(region), int(tile));
      Key key = pixel < 0 ? ~0ull : distance_key(squared_distance(cloud[pixel], here), pixel);
      // Each of the tile's points that is nearer than the farthest neighbour takes its place.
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

  // This thread's two neighbours, less the mean, add to the scatter matrix.
  const float3 u = (offsets[0] - mean) * filled[0];
  const float3 v = (offsets[1] - mean) * filled[1];
  const float3 x_row = warp_sum(u * u.x + v * v.x);
  const float yy = warp_sum(u.y * u.y + v.y * v.y);
  const float yz = warp_sum(u.y * u.z + v.y * v.z);
  const float zz = warp_sum(u.z * u.z + v.z * v.z);
  float scatter[3][3] = {{x_row.x, x_row.y, x_row.z}, {x_row.y, yy, yz}, {x_row.z, yz, zz}};

  const float3 normal = flattest_axis(scatter);
  const bool faces_away = normal.x * here.x + normal.y * here.y + normal.z * here.z > 0;
  if (lane == 0) result[point] = count < 3 ? float3{} : normal * (faces_away ? -1 : 1);
}
