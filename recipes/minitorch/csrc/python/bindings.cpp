#include <Python.h>
#include <minitorch/minitorch.h>

namespace {

c10::Tensor from_rows(PyObject* rows) {
  MINITORCH_CHECK(PyList_Check(rows) && PyList_Size(rows) > 0, "expected a list of rows");
  PyObject* first = PyList_GetItem(rows, 0);
  c10::Tensor tensor(PyList_Size(rows), PyList_Check(first) ? PyList_Size(first) : 0);
  for (std::size_t i = 0; i < tensor.rows; ++i) {
    PyObject* row = PyList_GetItem(rows, i);
    MINITORCH_CHECK(PyList_Check(row) && std::size_t(PyList_Size(row)) == tensor.columns, "expected equal rows");
    for (std::size_t j = 0; j < tensor.columns; ++j) tensor.at(i, j) = PyFloat_AsDouble(PyList_GetItem(row, j));
  }
  MINITORCH_CHECK(!PyErr_Occurred(), "expected numbers");
  return tensor;
}

PyObject* to_rows(const c10::Tensor& tensor) {
  PyObject* rows = PyList_New(tensor.rows);
  for (std::size_t i = 0; i < tensor.rows; ++i) {
    PyObject* row = PyList_New(tensor.columns);
    for (std::size_t j = 0; j < tensor.columns; ++j) PyList_SetItem(row, j, PyFloat_FromDouble(tensor.at(i, j)));
    PyList_SetItem(rows, i, row);
  }
  return rows;
}

template <c10::Tensor (*kernel)(const c10::Tensor&, const c10::Tensor&)>
PyObject* binary(PyObject*, PyObject* arguments) {
  PyObject *left, *right;
  if (!PyArg_ParseTuple(arguments, "OO", &left, &right)) return nullptr;
  try {
    return to_rows(kernel(from_rows(left), from_rows(right)));
  } catch (const std::invalid_argument& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
    return nullptr;
  }
}

PyObject* tensors_made(PyObject*, PyObject*) { return PyLong_FromLong(c10::tensors_made()); }

PyMethodDef methods[] = {
    {"add", binary<minitorch::add>, METH_VARARGS, "The sum of two matrices."},
    {"matmul", binary<minitorch::matmul>, METH_VARARGS, "The product of two matrices."},
    {"tensors_made", tensors_made, METH_NOARGS, "How many tensors this process has made."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "minitorch._C", nullptr, -1, methods};

}  // namespace

PyObject* minitorch_module() { return PyModule_Create(&definition); }
