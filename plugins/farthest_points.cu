// Farthest point sampling. See ops/farthest_points.py.
//
// The samples depend on each other, so what counts is the latency of one. Points are sorted into
// small, compact buckets, each watched by one lane. A sample updates only the few buckets that it
// can change, and costs one barrier.
#include "points.cuh"

constexpr int THREADS = 32 * WARPS, BUCKET = 32 * PER_LANE, BUCKETS = (POINTS + BUCKET - 1) / BUCKET;
constexpr int SIDE = 1 << CELL_BITS, CELLS = SIDE * SIDE * SIDE;
constexpr unsigned TIE_MASK = (1 << TIE_BITS) - 1;
constexpr Key NO_CANDIDATE = 0xffffffff;  // Below every candidate, and names point 0.

#if IN_SHARED_MEMORY
using Index = unsigned short;
#else
using Index = int;
#endif

// Ties go as in the original's reduction tree: by the reversed low bits of the index, then by the rest.
__device__ Key key_of(float distance, unsigned index) {
  if (distance < 0) return NO_CANDIDATE;
  return make_key(__float_as_uint(distance) + 1, ~(__brev(index & TIE_MASK) | index >> TIE_BITS));
}

__device__ unsigned index_of(Key key) {
  const unsigned rank = ~unsigned(key);
  return (__brev(rank) & TIE_MASK) | rank << TIE_BITS;
}

// A counting sort along the Morton curve. The result does not depend on the order within a cell.
__device__ void sort_by_place(const float3* xyz, int* cells, Index* order) {
  __shared__ float3 corners[2][WARPS];
  Bounds all;
  for (int i = threadIdx.x; i < POINTS; i += THREADS) all.add({xyz[i], xyz[i]});
  all.add_other_lanes();
  if (threadIdx.x % 32 == 0) corners[0][threadIdx.x / 32] = all.low, corners[1][threadIdx.x / 32] = all.high;
  for (int cell = threadIdx.x; cell < CELLS; cell += THREADS) cells[cell] = 0;
  __syncthreads();
  for (int warp = 0; warp < WARPS; ++warp) all.add({corners[0][warp], corners[1][warp]});

  const float3 size = all.high - all.low;
  const float scale = SIDE / fmaxf(size.x, fmaxf(size.y, size.z));
  const auto spread = [](float place) {
    const int whole = min(max(__float2int_rz(place), 0), SIDE - 1);
    int bits = 0;
    for (int bit = 0; bit < CELL_BITS; ++bit) bits |= (whole >> bit & 1) << 3 * bit;
    return bits;
  };
  const auto cell_of = [&](int i) {
    const float3 place = (xyz[i] - all.low) * scale;
    return cells + (spread(place.x) | spread(place.y) << 1 | spread(place.z) << 2);
  };
  for (int i = threadIdx.x; i < POINTS; i += THREADS) atomicAdd(cell_of(i), 1);
  __syncthreads();

  constexpr int SHARE = (CELLS + THREADS - 1) / THREADS | 1;  // Odd, to avoid bank conflicts.
  const int first = threadIdx.x * SHARE, end = min(first + SHARE, CELLS);
  int start = 0;
  for (int cell = first; cell < end; ++cell) start += cells[cell];
  start = block_sum_before(start);
  for (int cell = first; cell < end; ++cell) {
    const int count = cells[cell];
    cells[cell] = start, start += count;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < POINTS; i += THREADS) order[atomicAdd(cell_of(i), 1)] = i;
  __syncthreads();
}

// One block for each cloud.
extern "C" __global__ void __launch_bounds__(THREADS)
    farthest_points(const float3* xyz, int samples, float4* scratch, int* indices, float3* sampled) {
  extern __shared__ float4 shared[];
  __shared__ Key warp_bests[2][WARPS];
  xyz += blockIdx.x * POINTS, indices += blockIdx.x * samples, sampled += blockIdx.x * samples;
  // Each point, with its squared distance to the samples so far.
  float4* points = IN_SHARED_MEMORY ? shared : scratch + blockIdx.x * 2 * POINTS;
  Index* order = reinterpret_cast<Index*>(points + POINTS);
  sort_by_place(xyz, reinterpret_cast<int*>(points), order);
  for (int i = threadIdx.x; i < POINTS; i += THREADS)
    points[i] = {xyz[i].x, xyz[i].y, xyz[i].z, squared_distance(xyz[i], {}) < 1e-3f ? -1 : 1e10f};
  __syncthreads();

  // Neighbouring buckets go to different warps, since they are updated together.
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const auto place = [&](int owner, int part) { return (owner * WARPS + warp) * BUCKET + 32 * part + lane; };
  Bounds bounds;
  Key best = NO_CANDIDATE;
  for (int owner = 0; owner * WARPS + warp < BUCKETS; ++owner) {
    Bounds bucket;
    Key key = NO_CANDIDATE;
    for (int part = 0; part < PER_LANE && place(owner, part) < POINTS; ++part) {
      const int i = order[place(owner, part)];
      bucket.add({xyz_of(points[i]), xyz_of(points[i])});
      key = max(key, key_of(points[i].w, i));
    }
    bucket.add_other_lanes(), key = warp_max(key);
    if (lane == owner) bounds = bucket, best = key;
  }

  Key warp_best = warp_max(best);
  for (int sample = 0, chosen = 0; sample < samples; ++sample) {
    const float3 latest = xyz_of(points[chosen]);
    if (threadIdx.x == THREADS - 1) indices[sample] = chosen, sampled[sample] = latest;
    const bool reached = __float_as_uint(bounds.squared_distance_to(latest)) + 1 < high_of(best);
    for (unsigned owners = __ballot_sync(ALL_LANES, reached); owners; owners &= owners - 1) {
      const int owner = __ffs(owners) - 1;
      Key key = NO_CANDIDATE;
#pragma unroll 4
      for (int part = 0; part < PER_LANE; ++part) {
        if (POINTS % BUCKET && place(owner, part) >= POINTS) continue;
        const int i = order[place(owner, part)];
        const float4 point = points[i];
        const float distance = fminf(point.w, squared_distance(xyz_of(point), latest));
        points[i].w = distance;
        key = max(key, key_of(distance, i));
      }
      // Neither of these two reductions waits for the other.
      warp_best = warp_max(lane == owner ? key : max(key, best));
      key = warp_max(key);
      if (lane == owner) best = key;
    }
    if (lane == 0) warp_bests[sample % 2][warp] = warp_best;
    __syncthreads();
    chosen = index_of(warp_max(warp_bests[sample % 2][lane % WARPS]));
  }
}
