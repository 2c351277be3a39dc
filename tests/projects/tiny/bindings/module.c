#include <Python.h>

#include "../core/core.h"
#include "offset.h"

static PyObject *call(PyObject *self, PyObject *unused) { return PyLong_FromLong(answer() + OFFSET); }
static PyMethodDef methods[] = {{"answer", call, METH_NOARGS, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, methods};
PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
