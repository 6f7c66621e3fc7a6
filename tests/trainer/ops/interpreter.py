"""Triton's interpreter, switched on for a while, so that one process can also compile and launch kernels.

It is made stricter than it comes: a kernel may touch only the tensors that it was given, and what torch
allocates starts as NaN. It also learns to treat bfloat16, and NaN in a maximum, as a GPU does.
"""

import os
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from unittest import mock

import numpy as np
import torch
import triton.language as tl
from triton.runtime import JITFunction, interpreter

from fractalgen.trainer.ops import cuda, kernels

builder = interpreter.interpreter_builder
translated = cache(interpreter.InterpretedFunction)
search, searched = cuda.search, {}


@contextmanager
def interpreted():
    with ExitStack() as stack:
        for function in (launch, tl.sum.fn):  # the language as each sees it, once instead of at every call
            stack.callback(interpreter._patch_lang(function).restore)
        for patch in (
            mock.patch.object(interpreter, "_patch_lang"),
            mock.patch.multiple(
                interpreter.GridExecutor, _init_args_hst=in_place, _restore_args_dev=in_place
            ),
            mock.patch.object(tl.tensor, "__index__", as_index),
            mock.patch.object(cuda, "search", remembered_search),
            mock.patch.dict(os.environ, TRITON_INTERPRET="1"),
            mock.patch.object(kernels, "backend", return_value=cuda),
            mock.patch.multiple(JITFunction, run=launch, __call__=call),
            mock.patch.multiple(builder, cast_impl=cast, create_dot=dot),
            mock.patch.object(builder, "create_minnumf", partial(builder.binary_op, op=np.fmin)),
            mock.patch.object(builder, "create_maxnumf", partial(builder.binary_op, op=np.fmax)),
            mock.patch.object(builder, "options", replace(builder.options, sanitize_overflow=False)),
        ):
            stack.enter_context(patch)
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("warn")
        yield


def remembered_search(queries, support, k, radius):
    """Many tests start from the same neighbours, and searching is the slowest thing to interpret."""
    key = (*(part.numpy().tobytes() for part in (*queries, *support)), k, radius)
    if key not in searched:
        searched[key] = search(queries, support, k, radius)
    return searched[key].clone()


def in_place(_, *arguments):
    """The tensors are on the host already, and need no copying there and back."""
    return arguments


def as_index(scalar):
    """Triton 3.6's own conversion fails under NumPy 2.4."""
    return scalar.handle.data.item()


def launch(kernel, *arguments, **options):
    tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    with fenced(tensors), np.errstate(all="ignore"):
        translated(kernel.fn).run(*arguments, **options)


def call(function, *arguments, **options):
    return translated(function.fn).rewrite()(*arguments, **options)


def fenced(tensors):
    spans = [(tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes) for tensor in tensors]

    def checked(name, pointers_at, mask_at):
        access = getattr(builder, name)

        def check(*arguments):
            used = arguments[pointers_at].data[arguments[mask_at].data]
            if used.size:
                low, high = int(used.min()), int(used.max())
                assert any(start <= low and high < end for start, end in spans), f"{name} is out of bounds"
            return access(*arguments)

        return check

    places = {"create_masked_load": (0, 1), "create_masked_store": (0, 2), "create_atomic_rmw": (1, 3)}
    return mock.patch.multiple(builder, **{name: checked(name, *at) for name, at in places.items()})


def widened(handle):
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return interpreter.TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def cast(handle, kind):
    if kind.scalar != tl.bfloat16:
        return type(builder).cast_impl(builder, widened(handle), kind)
    rounded = torch.from_numpy(handle.data.copy()).bfloat16()
    return interpreter.TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)


def dot(a, b, *others):
    return type(builder).create_dot(builder, widened(a), widened(b), *others)
