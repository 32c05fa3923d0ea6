// Matrix products on tensor cores, with FP16 operands and FP32 sums.
#pragma once

// Adds a product to the sums of 16 pixels by 8 channels. `a` holds 16 input values for each pixel, and `b` holds
// their weights for each channel. Every lane of a warp must call it, with its own share of the three matrices.
__device__ void multiply_add(float (&sums)[4], const unsigned (&a)[4], uint2 b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y));
#else
  // Older GPUs take only 8 input values at a time.
  for (int i = 0; i < 2; ++i)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i ? b.y : b.x));
#endif
}
