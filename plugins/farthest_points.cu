// Samples the farthest points of a cloud. See ops/points/farthest_points.py.
//
// The samples depend on each other, so what counts is latency. Points are sorted into small,
// compact buckets, each watched by one thread, and a sample updates only the few buckets that it
// can change. In each round every warp offers its farthest point, and as many offers are taken as
// provably come next.
#include "points.cuh"

constexpr int THREADS = 32 * WARPS;
constexpr int BUCKET = 32 * PER_LANE;  // A bucket holds this many points.
constexpr int BUCKETS = (POINTS + BUCKET - 1) / BUCKET;
constexpr int SIDE = 1 << CELL_BITS;  // The sort's grid has this many cells along each axis.
constexpr int CELLS = SIDE * SIDE * SIDE;
constexpr unsigned TIE_MASK = (1 << TIE_BITS) - 1;
constexpr Key NO_CANDIDATE = 0xffffffff;  // It is below every candidate's key, and names point 0.

#if IN_SHARED_MEMORY
using Index = unsigned short;
#else
using Index = int;
#endif

// Returns the high half of a key. It sorts like the distance, and is 0 for no candidate.
__device__ unsigned height_of(float distance) {
  return distance < 0 ? 0 : __float_as_uint(distance) + 1;
}

// Returns a key that is greatest for the next sample. Ties go as in the original's reduction tree:
// by the reversed low bits of the index, and then by the rest.
__device__ Key key_of(float distance, unsigned index) {
  if (distance < 0) return NO_CANDIDATE;
  return make_key(height_of(distance), ~(__brev(index & TIE_MASK) | index >> TIE_BITS));
}

// Returns the index that `key_of` was given.
__device__ unsigned index_of(Key key) {
  const unsigned rank = ~unsigned(key);
  return (__brev(rank) & TIE_MASK) | rank << TIE_BITS;
}

// The farthest point of one warp's buckets.
struct alignas(16) Offer {
  float3 point;
  unsigned runner_up;  // Once the point is taken, none of the warp's keys has a greater high half.
  Key key;
};

// Fills `order` with the points' indices along the Morton curve, by a counting sort. The samples do
// not depend on the order within a cell.
__device__ void sort_by_place(const float3* xyz, int* cells, Index* order) {
  // Find the bounds of the whole cloud.
  __shared__ float3 corners[2][WARPS];
  Bounds all;
  for (int i = threadIdx.x; i < POINTS; i += THREADS) all.add({xyz[i], xyz[i]});
  all.add_other_lanes();
  if (threadIdx.x % 32 == 0) {
    corners[0][threadIdx.x / 32] = all.low;
    corners[1][threadIdx.x / 32] = all.high;
  }
  for (int cell = threadIdx.x; cell < CELLS; cell += THREADS) cells[cell] = 0;
  __syncthreads();
  for (int warp = 0; warp < WARPS; ++warp) all.add({corners[0][warp], corners[1][warp]});

  // Count the points of each cell.
  const float3 size = all.high - all.low;
  const float scale = SIDE / fmaxf(size.x, fmaxf(size.y, size.z));
  const auto spread_bits = [](float place) {
    const int whole = min(max(__float2int_rz(place), 0), SIDE - 1);
    int bits = 0;
    for (int bit = 0; bit < CELL_BITS; ++bit) bits |= (whole >> bit & 1) << 3 * bit;
    return bits;
  };
  const auto cell_of = [&](int i) {
    const float3 place = (xyz[i] - all.low) * scale;
    return cells + (spread_bits(place.x) | spread_bits(place.y) << 1 | spread_bits(place.z) << 2);
  };
  for (int i = threadIdx.x; i < POINTS; i += THREADS) atomicAdd(cell_of(i), 1);
  __syncthreads();

  // Turn the counts into starts. Each thread's share is odd, to avoid conflicts in shared memory.
  constexpr int SHARE = (CELLS + THREADS - 1) / THREADS | 1;
  const int first = threadIdx.x * SHARE;
  const int end = min(first + SHARE, CELLS);
  int start = 0;
  for (int cell = first; cell < end; ++cell) start += cells[cell];
  start = block_sum_before(start);
  for (int cell = first; cell < end; ++cell) {
    const int count = cells[cell];
    cells[cell] = start;
    start += count;
  }
  __syncthreads();

  for (int i = threadIdx.x; i < POINTS; i += THREADS) order[atomicAdd(cell_of(i), 1)] = i;
  __syncthreads();
}

// Calls `visit` with each of this thread's points in the bucket that the warp's thread `owner`
// watches. Neighbouring buckets go to different warps, since they are updated together.
template <typename Visit>
__device__ void for_points(const Index* order, int owner, Visit visit) {
  const int first = (owner * WARPS + threadIdx.x / 32) * BUCKET + threadIdx.x % 32;
#pragma unroll 4
  for (int part = 0; part < PER_LANE; ++part)
    if (first + 32 * part < POINTS) visit(order[first + 32 * part]);
}

// Writes the indices and the coordinates of each cloud's samples. Each cloud has one block.
extern "C" __global__ void __launch_bounds__(THREADS)
    farthest_points(const float3* xyz, int samples, float4* scratch, int* indices,
                    float3* sampled) {
  extern __shared__ float4 shared[];
  __shared__ Offer offers[WARPS];
  // The queue holds the offers by rank, each with its index, or with -1 if it must wait.
  __shared__ float4 queue[WARPS];
  xyz += blockIdx.x * POINTS;
  indices += blockIdx.x * samples;
  sampled += blockIdx.x * samples;

  // A point's fourth value is its squared distance to the samples so far, or -1 for no candidate.
  float4* points = IN_SHARED_MEMORY ? shared : scratch + blockIdx.x * 2 * POINTS;
  Index* order = reinterpret_cast<Index*>(points + POINTS);
  sort_by_place(xyz, reinterpret_cast<int*>(points), order);
  for (int i = threadIdx.x; i < POINTS; i += THREADS)
    points[i] = {xyz[i].x, xyz[i].y, xyz[i].z, squared_distance(xyz[i], {}) < 1e-3f ? -1 : 1e10f};
  if (threadIdx.x == 0) queue[0] = {xyz[0].x, xyz[0].y, xyz[0].z, __int_as_float(0)};
  __syncthreads();

  // Each thread keeps the bounds and the best key of the bucket that it watches.
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  Bounds bounds;
  Key best = NO_CANDIDATE;
  for (int owner = 0; owner * WARPS + warp < BUCKETS; ++owner) {
    Bounds bucket;
    Key key = NO_CANDIDATE;
    for_points(order, owner, [&](int i) {
      bucket.add({xyz_of(points[i]), xyz_of(points[i])});
      key = max(key, key_of(points[i].w, i));
    });
    bucket.add_other_lanes();
    key = warp_max(key);
    if (lane == owner) {
      bounds = bucket;
      best = key;
    }
  }

  Offer offer;
  for (int done = 0, taken = 1; done < samples;) {
    // The first `taken` points of the queue are the next samples.
    if (warp == WARPS - 1 && lane < min(taken, samples - done)) {
      indices[done + lane] = __float_as_int(queue[lane].w);
      sampled[done + lane] = xyz_of(queue[lane]);
    }

    // Update the buckets that those samples can change. `reaching` has a bit for each sample.
    unsigned reaching = 0;
#pragma unroll 2
    for (int rank = 0; rank < taken; ++rank) {
      const float to_bucket = bounds.squared_distance_to(xyz_of(queue[rank]));
      reaching |= (height_of(to_bucket) < high_of(best)) << rank;
    }
    const unsigned reached = __ballot_sync(ALL_LANES, reaching);
    for (unsigned owners = reached; owners; owners &= owners - 1) {
      const int owner = __ffs(owners) - 1;
      const unsigned ranks = __shfl_sync(ALL_LANES, reaching, owner);
      Key key = NO_CANDIDATE;
      for_points(order, owner, [&](int i) {
        float4 point = points[i];
        for (unsigned left = ranks; left; left &= left - 1) {
          const float to_sample = squared_distance(xyz_of(point), xyz_of(queue[__ffs(left) - 1]));
          point.w = fminf(point.w, to_sample);
        }
        points[i].w = point.w;
        key = max(key, key_of(point.w, i));
      });
      key = warp_max(key);
      if (lane == owner) best = key;
    }

    // A warp makes a new offer in the first round, and whenever one of its buckets was updated.
    if (reached || !done) {
      offer.key = warp_max(best);
      offer.point = xyz_of(points[index_of(offer.key)]);
      const int owner = __ffs(__ballot_sync(ALL_LANES, best == offer.key)) - 1;
      unsigned runner_up = lane == owner ? 0 : high_of(best);
      for_points(order, owner, [&](int i) {
        const float4 point = points[i];
        const float once_taken = fminf(point.w, squared_distance(xyz_of(point), offer.point));
        runner_up = max(runner_up, height_of(once_taken));
      });
      offer.runner_up = warp_max(runner_up);
      if (lane == 0) offers[warp] = offer;
    }
    done += taken;
    __syncthreads();

    // An offer must wait if a better one would bring it nearer, or might leave a rival behind.
    const Offer other = offers[lane % WARPS];
    const bool better =
        lane < WARPS && (other.key > offer.key || (other.key == offer.key && lane < warp));
    const float between = squared_distance(other.point, offer.point);
    const bool spoils =
        height_of(between) < high_of(offer.key) || other.runner_up >= high_of(offer.key);
    const int rank = __popc(__ballot_sync(ALL_LANES, better));
    const int index = __any_sync(ALL_LANES, better && spoils) ? -1 : int(index_of(offer.key));
    if (lane == 0)
      queue[rank] = {offer.point.x, offer.point.y, offer.point.z, __int_as_float(index)};
    __syncthreads();

    // The next round takes the offers that rank before the first which waits.
    const unsigned waiting =
        __ballot_sync(ALL_LANES, lane >= WARPS || __float_as_int(queue[lane % WARPS].w) < 0);
    taken = waiting ? __ffs(waiting) - 1 : 32;
  }
}
