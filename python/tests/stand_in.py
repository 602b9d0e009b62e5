"""Tensors in the memory of the CUDA driver that TILEKILN_CUDA_DRIVER names, as a library would have."""

import ctypes as c
import os

import numpy as np

driver = c.CDLL(os.environ["TILEKILN_CUDA_DRIVER"])
pointer_of = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def call(name, *arguments):
    wide = [c.c_uint64(it) if isinstance(it, int) else it for it in arguments]
    assert getattr(driver, name)(*wide) == 0, name


def made(name, *arguments):
    handle = c.c_uint64()
    call(name, c.byref(handle), *arguments)
    return handle.value


call("cuInit", 0)
call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", made("cuDeviceGet", 0)))


class Header(c.Structure):
    """The start of a DLTensor."""

    _fields_ = [("data", c.c_uint64), ("kind", c.c_int32), ("number", c.c_int32)]


class Array:
    """A copy of `array`, described as `view` of it is."""

    def __init__(self, array, view=lambda it: it, number=0):
        self.array, self.view, self.number, self.streams = array, view(array), number, []
        self.address = made("cuMemAlloc_v2", array.nbytes)
        call("cuMemcpyHtoD_v2", self.address, array.ctypes.data, array.nbytes)

    def __dlpack_device__(self):
        return (2, self.number)

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.view.__dlpack__()
        header = Header.from_address(pointer_of(capsule, b"dltensor"))
        header.data += self.address - self.array.ctypes.data
        header.kind, header.number = self.__dlpack_device__()
        return capsule


def address_of(tensor, stream):
    capsule = tensor.__dlpack__(stream=stream)
    return Header.from_address(pointer_of(capsule, b"dltensor")).data


def download(tensor, shape, dtype, stream):
    array = np.empty(shape, dtype)
    call("cuStreamSynchronize", stream)
    call("cuMemcpyDtoH_v2", array.ctypes.data, address_of(tensor, stream), array.nbytes)
    return array
