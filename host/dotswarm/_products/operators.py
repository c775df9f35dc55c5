"""Lets NumPy's and pandas' products take a matrix that is on the boards."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NoReturn

import numpy as np

from dotswarm._common.errors import InputTypeError
from dotswarm._numeric.arrays import Array

_ONLY_PRODUCTS = (
    "A loaded matrix is on the boards, which only multiply it, as in A @ w or A.T @ v. For "
    "anything else, use the array that you loaded."
)


class Operators:
    """The base of `CodedMatrix` that sends `np.dot`, `np.matmul` and pandas' `@` to its `@`.

    Any other use as an array, and pickling, raises an error that says why it cannot work.
    """

    def __init__(self) -> None:
        if (pandas := sys.modules.get("pandas")) is not None:
            _defer_products(pandas.Series)
            _defer_products(pandas.DataFrame)

    def __matmul__(self, w: Any) -> Array:
        raise NotImplementedError

    def __rmatmul__(self, v: Any) -> Array:
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Array:
        if ufunc is not np.matmul or method != "__call__":
            raise InputTypeError(_ONLY_PRODUCTS)
        (out,) = options.pop("out", (None,))
        if options:
            raise InputTypeError(f"A product on the boards takes no {min(options)}. Leave it out.")
        return _product(inputs[0], inputs[1], out)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, options: Any
    ) -> Any:
        if function is np.dot:
            return _product(*arguments, **options)
        # NumPy's own way, in which np.shape and the like need only attributes.
        return np.empty(0).__array_function__(function, (np.ndarray,), arguments, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        # SciPy leaves `sparse @ A` to A only if A converts to an array of one object.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("scipy.sparse._base"):
            raise InputTypeError(_ONLY_PRODUCTS)
        wrapped = np.empty((), object)
        wrapped[()] = self
        return wrapped

    def __reduce__(self) -> NoReturn:
        raise InputTypeError(
            "A loaded matrix cannot be pickled or copied, since it is on the boards of one "
            "connection. Pickle the array that you loaded, and load it again."
        )


def _product(a: Any, b: Any, out: Array | None = None) -> Array:
    product: Array = a @ b if isinstance(a, Operators) else b.__rmatmul__(a)
    if out is None:
        return product
    np.copyto(out, product)
    return out


@cache
def _defer_products(kind: Any) -> None:
    """Wrap the `dot` of a pandas class, which its `@` calls, so that it defers to a loaded matrix.

    pandas has no hook for this: it converts any other operand to an array, and drops the labels.
    """
    original = kind.dot

    @wraps(original)
    def dot(self: Any, other: Any) -> Any:
        """Multiply as pandas does, unless the other operand is on the boards."""
        return other.__rmatmul__(self) if isinstance(other, Operators) else original(self, other)

    kind.dot = dot
