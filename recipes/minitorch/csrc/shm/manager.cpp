#include <minitorch/minitorch.h>

#include <cstdio>

int main() { std::puts(minitorch::segment_name(c10::Tensor(2, 2)).c_str()); }
