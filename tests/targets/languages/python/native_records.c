// This Python extension has a planted read past the end of its input.
#include <Python.h>

static PyObject *read_record(PyObject *module, PyObject *input) {
  const char *data = PyBytes_AsString(input);
  Py_ssize_t size = PyBytes_Size(input);
  return PyLong_FromLong(size >= 8 && memcmp(data, "overflow", 8) == 0 ? data[size + 2] : 0);
}

static PyMethodDef functions[] = {{"read", read_record, METH_O, NULL}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "native_records",
                             .m_methods = functions};

PyMODINIT_FUNC PyInit_native_records(void) { return PyModule_Create(&module); }
