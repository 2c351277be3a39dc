#include <Python.h>

PyObject* minitorch_module();

PyMODINIT_FUNC PyInit__C() { return minitorch_module(); }
