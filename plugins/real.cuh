// The type of a program's feature maps.
#pragma once
#include "half.cuh"

#if FULL_PRECISION
using Real = float;
#else
using Real = Half;
#endif

struct alignas(16) Octet {
  Real values[8];
};
