// Widens two of ATen's dispatch macros to half precision by defining them again.
#include <ATen/Dispatch.h>

#define AT_DISPATCH_CASE_FLOATING_TYPES(...)           \
  AT_DISPATCH_CASE(at::ScalarType::Float, __VA_ARGS__) \
  AT_DISPATCH_CASE(at::ScalarType::Half, __VA_ARGS__)

#define AT_DISPATCH_FLOATING_TYPES(type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__))

template <typename T>
__global__ void halve(T* values) {
  values[threadIdx.x] /= 2;
}
