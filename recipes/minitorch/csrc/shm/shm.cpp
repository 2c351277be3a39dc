#include <minitorch/minitorch.h>

std::string minitorch::segment_name(const c10::Tensor& tensor) {
  return "/minitorch-" + std::to_string(tensor.values.size() * sizeof(double));
}
