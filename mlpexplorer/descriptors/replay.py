"""Record the arithmetic of a torch function once, and replay it on new numbers of the same shapes.

On a molecule, torch spends most of its time around the arithmetic: on modules, autograd, views and fresh
memory. A replay has none of these. It is what CUDA graphs do for a GPU, and it needs no compiler.
"""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map_only

PATIENCE = 8  # calls with the same shapes before they are recorded, which takes as long as several calls
_MOST_TAPES, _MOST_SHAPES = 100, 10_000  # that are kept and counted
_MOST_BYTES = 1e9  # of a tape's buffers; larger arrays gain little, and should give their memory back

# Torch's functions and methods of these names take the operator's arguments, and are quicker to call.
_DIRECT = {
    "add", "add_", "addcmul", "addcmul_", "addmm", "baddbmm", "bmm", "cat", "clamp", "complex", "copy_",
    "cos", "cumprod", "div", "exp", "index_add", "index_add_", "index_select", "log", "mm", "mul", "mul_",
    "neg", "pow", "rsqrt", "sigmoid", "sin", "stack", "sub", "sum", "where", "zero_",
}  # fmt: skip


def _spread(gradient: Tensor, shape: list[int], view: Callable[[Tensor], Tensor]) -> Tensor:
    whole = gradient.new_zeros(shape)
    view(whole).copy_(gradient)
    return whole


_aten = torch.ops.aten
# These operators would take fresh memory even where they are given a buffer, so their steps are recorded.
_IN_STEPS: dict[Any, Callable[..., Tensor]] = {
    _aten.new_zeros.default: lambda like, shape, **options: like.new_empty(shape, **options).zero_(),
    _aten.rsub.Scalar: lambda x, number, **options: torch.sub(
        torch.tensor(number, dtype=x.dtype), x, **options
    ),
    _aten.select_backward.default: lambda x, shape, *at: _spread(x, shape, lambda y: _aten.select(y, *at)),
    _aten.slice_backward.default: lambda x, shape, *at: _spread(x, shape, lambda y: _aten.slice(y, *at)),
}
_COPIES = _aten.clone.default, _aten._to_copy.default


class _View(NamedTuple):
    """Where a tensor lies in a numbered buffer."""

    buffer: int
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Step(NamedTuple):
    function: Callable[..., Any]
    args: list
    options: dict[str, Any]
    overwrites: bool = False  # whether its result may take the place of an argument of the same layout


def _quickest(operator: Any) -> Callable[..., Any]:
    name = operator.overloadpacket.__name__
    return getattr(Tensor if name.endswith("_") else torch, name) if name in _DIRECT else operator


@cache
def _into_buffer(operator: Any) -> tuple[Callable[..., Any], str]:
    """Return the form of an operator that writes into a given tensor, and the keyword of that tensor."""
    packet, wanted = operator.overloadpacket, [(each.name, each.type) for each in operator._schema.arguments]
    for form in (getattr(packet, overload) for overload in packet.overloads()):
        *given, last = form._schema.arguments
        if last.is_out and [(each.name, each.type) for each in given] == wanted:
            return form if operator == _aten.sum.default else _quickest(form), last.name
    return lambda *args, out, **options: out.copy_(operator(*args, **options)), "out"


class _Recorder(TorchDispatchMode):
    """Lists the operations that depend on the inputs. All else is constant, and is kept as it comes out."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.steps: list[_Step] = []
        self.sizes: list[int] = []  # of the buffers, in bytes
        self._buffers = WeakKeyDictionary[UntypedStorage, int]()
        for tensor in inputs:
            self._add(tensor)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else torch imports its compiler, which takes seconds

    def _add(self, tensor: Tensor) -> None:
        self._buffers[tensor.untyped_storage()] = len(self.sizes)
        self.sizes.append(tensor.untyped_storage().nbytes())

    def _varies(self, item: Any) -> bool:
        if isinstance(item, list | tuple):
            return any(map(self._varies, item))
        dense = isinstance(item, Tensor) and item.layout == torch.strided
        return dense and item.untyped_storage() in self._buffers

    def noted(self, item: Any) -> Any:
        """Replace the tensors that vary by their places, so that recording holds no more memory."""
        if isinstance(item, list | tuple):
            return list(map(self.noted, item))
        if not self._varies(item):
            return item
        buffer = self._buffers[item.untyped_storage()]
        return _View(buffer, item.dtype, item.storage_offset(), tuple(item.shape), item.stride())

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (
            operator.is_view
            or torch.Tag.inplace_view in operator.tags
            or not self._varies([args, *kwargs.values()])
        ):
            return operator(*args, **kwargs)
        if operator in _IN_STEPS:
            with self:
                return _IN_STEPS[operator](*args, **kwargs)
        result, writes = operator(*args, **kwargs), operator._schema.is_mutable
        if not isinstance(result, Tensor) or (writes and not self._varies(result)):
            raise TypeError(f"{operator} cannot be replayed: it reads a value out, or changes a constant.")
        if writes:
            self._note(_quickest(operator), args, kwargs)
        elif not self._varies(result):  # or else it is a view, though not declared as one
            self._add(result)
            if operator in _COPIES:
                self._note(Tensor.copy_, (result, args[0]), {})
            elif operator != _aten.new_empty.default:
                function, keyword = _into_buffer(operator)
                self._note(function, args, kwargs | {keyword: result}, torch.Tag.pointwise in operator.tags)
        return result

    def _note(self, function: Callable[..., Any], args: Any, options: dict, overwrites: bool = False) -> None:
        options = {name: self.noted(option) for name, option in options.items()}
        self.steps.append(_Step(function, self.noted(args), options, overwrites))


class _Pool(threading.local):
    """A thread plays one tape at a time, so all its tapes share their memory."""

    def __init__(self) -> None:
        self.storages = WeakValueDictionary[tuple, UntypedStorage]()

    def get(self, device: torch.device, size: int, number: int) -> UntypedStorage:
        return self.storages.setdefault((device, size, number), UntypedStorage(size, device=device))


_POOL = _Pool()
_RECORDING = threading.Lock()  # torch keeps some of a recorder's state for all threads


def _places(steps: list[_Step], sizes: list[int], fixed: int) -> dict[int, tuple[int, int]]:
    """Give each buffer after the `fixed` ones a size and a number in the pool.

    It takes over the one that was freed last, which is still in the processor's cache.
    """
    uses = [[v for v in _views([*step.args, *step.options.values()]) if v.buffer >= fixed] for step in steps]
    last = {view.buffer: index for index, views in enumerate(uses) for view in views}
    places: dict[int, tuple[int, int]] = {}
    free, numbers = defaultdict[int, list[int]](list), defaultdict[int, count](count)
    for index, (step, views) in enumerate(zip(steps, uses, strict=True)):
        spent = dict.fromkeys(view.buffer for view in views if last[view.buffer] == index)
        for new in (view for view in views if view.buffer not in places):
            size = 2 ** math.ceil(math.log2(max(sizes[new.buffer], 1)))
            unlike = {view.buffer for view in views if view[1:] != new[1:]}
            alike = [old for old in spent if step.overwrites and old in places and old not in unlike]
            if alike:
                places[new.buffer] = places[alike[0]]
                del spent[alike[0]]
            else:
                places[new.buffer] = size, free[size].pop() if free[size] else next(numbers[size])
        for size, number in map(places.__getitem__, spent):
            free[size].append(number)
    return places


def _views(items: Any) -> list[_View]:
    if isinstance(items, _View):
        return [items]
    return [view for item in items for view in _views(item)] if isinstance(items, list) else []


def _leaves(tree: Any) -> list:
    """Do what torch's `tree_leaves` does for tuples, in a tenth of its time."""
    return [leaf for item in tree for leaf in (_leaves(item) if isinstance(item, tuple | list) else (item,))]


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in _leaves(tree) if isinstance(leaf, Tensor)]


def _record(function: Callable[..., Any], args: tuple, changing: Sequence[Tensor]) -> Callable | None:
    """Return a function of the tensors in `args`, or None if it would hold too much memory."""
    # In a caller's inference mode, `reshape` and its like would hide their copies from the recorder.
    with _RECORDING, torch.inference_mode(False):
        args = tree_map_only(Tensor, torch.clone, args)  # so that no two share a buffer
        inputs = _tensors(args)
        with _Recorder([*changing, *inputs]) as recorder:
            results, structure = tree_flatten(function(*args))
    first, final, device = recorder.noted(inputs), recorder.noted(results), inputs[0].device
    ends = (_Step(list, views, {}) for views in (first, final))
    places = _places([next(ends), *recorder.steps, next(ends)], recorder.sizes, len(changing))
    if sum(size for size, _ in set(places.values())) > _MOST_BYTES:
        return None
    pooled = {place: _POOL.get(device, *place) for place in set(places.values())}
    storages = dict(enumerate(each.untyped_storage() for each in changing))
    storages |= {buffer: pooled[place] for buffer, place in places.items()}

    def bound(item: Any) -> Any:
        if isinstance(item, _View):
            return torch.empty(0, dtype=item.dtype, device=device).set_(storages[item.buffer], *item[2:])
        return list(map(bound, item)) if isinstance(item, list) else item

    with torch.inference_mode():
        sources, outputs = bound(first), bound(final)
        steps = [
            partial(step.function, *bound(step.args), **{k: bound(v) for k, v in step.options.items()})
            for step in recorder.steps
        ]

    def play(tensors: list[Tensor]) -> Any:
        with torch.inference_mode():
            for source, tensor in zip(sources, tensors, strict=True):
                source.copy_(tensor)
            for step in steps:
                step()
        return structure.unflatten([each.clone() for each in outputs])

    return play


class Replay(threading.local):
    """Calls one function, and replays it once the same shapes have come often enough.

    The function takes tensors and hashable values, also in tuples, and returns tensors. It must leave its
    arguments as they are, and no shape or branch in it may depend on their numbers. Any other tensor that it
    reads is a constant, unless it is a view of one in `changing`. Autograd may run inside it, but cannot pass
    through it.
    """

    def __init__(self, *changing: Tensor) -> None:
        self._changing, self._patience = changing, PATIENCE
        self._tapes: dict[tuple, Callable | None] = {}
        self._calls = Counter[tuple]()

    def __reduce__(self) -> tuple:
        return type(self), self._changing

    def __call__[T](self, function: Callable[..., T], *args: Any) -> T:
        leaves = _leaves(args)
        if not next(leaf for leaf in leaves if isinstance(leaf, Tensor)).is_cpu:
            return function(*args)  # a GPU's operators differ, and no replay of them has been checked
        key = tuple((leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if key not in self._tapes:
            self._calls[key] += 1
            if self._calls[key] > self._patience:
                self._make_room()
                self._tapes[key] = _record(function, args, self._changing)
            elif len(self._calls) > _MOST_SHAPES:
                self._calls.clear()
        if tape := self._tapes.get(key):
            return tape([leaf for leaf in leaves if isinstance(leaf, Tensor)])
        return function(*args)

    def _make_room(self) -> None:
        """Start afresh if the tapes are too many, and wait longer, so that recording never takes over."""
        if len(self._tapes) >= _MOST_TAPES:
            self._tapes.clear()
            self._calls.clear()
            self._patience *= 4
