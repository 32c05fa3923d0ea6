// `Real` is the type of a program's feature maps.
#pragma once
#include "half.cuh"

#if FULL_PRECISION
using Real = float;
#else
using Real = Half;
#endif

// Eight values are aligned together, so that they move 16 bytes at a time.
struct alignas(16) Octet {
  Real values[8];
};
