#include <minitorch/minitorch.h>

namespace c10 {

static long made = 0;

Tensor::Tensor(std::size_t rows, std::size_t columns) : rows(rows), columns(columns), values(rows * columns) {
  ++made;
}

double& Tensor::at(std::size_t row, std::size_t column) { return values[row * columns + column]; }
double Tensor::at(std::size_t row, std::size_t column) const { return values[row * columns + column]; }

long tensors_made() { return made; }

}  // namespace c10
