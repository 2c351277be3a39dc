#include <minitorch/minitorch.h>

namespace minitorch {

c10::Tensor add(const c10::Tensor& left, const c10::Tensor& right) {
  MINITORCH_CHECK(left.rows == right.rows && left.columns == right.columns, "add: the shapes differ");
  c10::Tensor sum(left.rows, left.columns);
  for (std::size_t i = 0; i < sum.values.size(); ++i) sum.values[i] = left.values[i] + right.values[i];
  return sum;
}

c10::Tensor matmul(const c10::Tensor& left, const c10::Tensor& right) {
  MINITORCH_CHECK(left.columns == right.rows, "matmul: the inner sizes differ");
  c10::Tensor product(left.rows, right.columns);
  for (std::size_t i = 0; i < left.rows; ++i)
    for (std::size_t k = 0; k < left.columns; ++k)
      for (std::size_t j = 0; j < right.columns; ++j) product.at(i, j) += left.at(i, k) * right.at(k, j);
  return product;
}

}  // namespace minitorch
