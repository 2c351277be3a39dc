#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

#define MINITORCH_CHECK(condition, message) \
  do {                                      \
    if (!(condition)) throw std::invalid_argument(message); \
  } while (0)

namespace c10 {

// A matrix of doubles, row by row.
struct Tensor {
  Tensor(std::size_t rows, std::size_t columns);
  double& at(std::size_t row, std::size_t column);
  double at(std::size_t row, std::size_t column) const;

  std::size_t rows, columns;
  std::vector<double> values;
};

// How many tensors this process has made. Two loaded copies of c10 would each keep their own count.
long tensors_made();

}  // namespace c10

namespace minitorch {

c10::Tensor add(const c10::Tensor& left, const c10::Tensor& right);
c10::Tensor matmul(const c10::Tensor& left, const c10::Tensor& right);

// The name of a shared-memory segment that could hold the tensor.
std::string segment_name(const c10::Tensor& tensor);

}  // namespace minitorch
