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
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

PATIENCE = 8  # calls with the same shapes before they are recorded, which takes as long as several calls
_MOST_TAPES, _MOST_SHAPES = 100, 10_000  # that are kept and counted
_MOST_BYTES = 1e9  # of a tape's buffers; larger arrays gain little, and should give their memory back

# Torch's own functions of these names take an operator's arguments, and are quicker to call than it is.
_DIRECT = set("add addcmul addmm baddbmm bmm cat div index_select mm mul neg sigmoid stack sub".split())
_REWRITTEN: dict[str, Callable[..., Any]] = {
    "clone": lambda source, out, **_: out.copy_(source),
    "_to_copy": lambda source, out, **_: out.copy_(source),
    "new_zeros": lambda *_, out, **__: out.zero_(),
    "new_empty": lambda *_, **__: None,
}


class _View(NamedTuple):
    """Where a tensor lies in a numbered buffer."""

    buffer: int
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@cache
def _into_buffer(operator: Any) -> tuple[Callable[..., Any], str]:
    """Return the form of an operator that writes into a given tensor, and the keyword of that tensor."""
    name, packet = operator.overloadpacket.__name__, operator.overloadpacket
    if name in _DIRECT or name in _REWRITTEN:
        return _REWRITTEN.get(name) or getattr(torch, name), "out"
    wanted = [(each.name, each.type) for each in operator._schema.arguments]
    for form in (getattr(packet, overload) for overload in packet.overloads()):
        *given, last = form._schema.arguments
        if last.is_out and [(each.name, each.type) for each in given] == wanted:
            return form, last.name
    return lambda *args, out, **kwargs: out.copy_(operator(*args, **kwargs)), "out"


class _Recorder(TorchDispatchMode):
    """Lists the operations that depend on the inputs. All else is constant, and is kept as it comes out."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.steps: list[tuple[Callable[..., Any], tuple, dict]] = []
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
        result = operator(*args, **kwargs)
        if operator.is_view or torch.Tag.inplace_view in operator.tags or not self._varies(args):
            return result
        writes = operator._schema.is_mutable
        if not isinstance(result, Tensor) or (writes and not self._varies(result)):
            raise TypeError(f"{operator} cannot be replayed: it reads a value out, or changes a constant.")
        if not writes:
            if self._varies(result):  # a view that is not declared as one
                return result
            self._add(result)
            operator, keyword = _into_buffer(operator)
            kwargs = kwargs | {keyword: result}
        self.steps.append((operator, self.noted(args), {k: self.noted(v) for k, v in kwargs.items()}))
        return result


class _Pool(threading.local):
    """A thread plays one tape at a time, so all its tapes share their memory."""

    def __init__(self) -> None:
        self.storages = WeakValueDictionary[tuple, UntypedStorage]()

    def get(self, device: torch.device, size: int, number: int) -> UntypedStorage:
        return self.storages.setdefault((device, size, number), UntypedStorage(size, device=device))


_POOL = _Pool()


def _places(uses: list[list[int]], sizes: list[int]) -> dict[int, tuple[int, int]]:
    """Give each buffer a size and a number in the pool. It takes over the last one freed, still in the cache.

    `uses` lists the buffers of each step.
    """
    last = {buffer: step for step, buffers in enumerate(uses) for buffer in buffers}
    places: dict[int, tuple[int, int]] = {}
    free, numbers = defaultdict[int, list[int]](list), defaultdict[int, count](count)
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in places:
                size = 2 ** math.ceil(math.log2(max(sizes[buffer], 1)))
                places[buffer] = size, free[size].pop() if free[size] else next(numbers[size])
        for size, number in (places[buffer] for buffer in dict.fromkeys(buffers) if last[buffer] == step):
            free[size].append(number)
    return places


def _buffers_in(items: Any) -> list[int]:
    if isinstance(items, _View):
        return [items.buffer]
    return [buffer for item in items for buffer in _buffers_in(item)] if isinstance(items, list) else []


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _record(function: Callable[..., Any], args: tuple, changing: Sequence[Tensor]) -> Callable | None:
    """Return a function of the tensors in `args`, or None if it would hold too much memory."""
    args = tree_map_only(Tensor, torch.clone, args)  # so that no two share a buffer
    inputs = _tensors(args)
    with _Recorder([*changing, *inputs]) as recorder:
        results, structure = tree_flatten(function(*args))
    first, final, device = recorder.noted(inputs), recorder.noted(results), inputs[0].device
    uses = [first, *([*given, *named.values()] for _, given, named in recorder.steps), final]
    own = [[each for each in _buffers_in(step) if each >= len(changing)] for step in uses]
    places = _places(own, recorder.sizes)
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
            partial(operator, *bound(given), **{name: bound(item) for name, item in named.items()})
            for operator, given, named in recorder.steps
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
    """Calls a function, and replays it once the same shapes have come often enough.

    The function takes tensors and hashable values, also in tuples, and returns tensors. It must change none of
    them, and no shape or branch in it may depend on their numbers. Any other tensor that it reads counts as a
    constant, unless it is a view of one in `changing`. Autograd may run inside it, but not through it.
    """

    def __init__(self, *changing: Tensor) -> None:
        self._changing, self._patience = changing, PATIENCE
        self._tapes: dict[tuple, Callable | None] = {}
        self._calls = Counter[tuple]()

    def __reduce__(self) -> tuple:
        return type(self), self._changing

    def __call__[T](self, function: Callable[..., T], *args: Any) -> T:
        leaves = tree_leaves(args)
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
