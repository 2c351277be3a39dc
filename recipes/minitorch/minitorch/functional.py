"""Operations written in Python."""

from minitorch._C import matmul


def matrix_power(matrix, exponent):
    result = [[float(row == column) for column in range(len(matrix))] for row in range(len(matrix))]
    for _ in range(exponent):
        result = matmul(result, matrix)
    return result
