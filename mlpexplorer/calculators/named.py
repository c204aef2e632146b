"""Calculators by name: one table for the command line, the dashboard and `guide=`.

No calculator's package is imported until that calculator is made.
"""

import inspect
import io
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, Literal

from ase import Atoms
from ase.calculators.calculator import get_calculator_class
from ase.calculators.names import names as ase_names
from ase.data import chemical_symbols

from mlpexplorer.calculators.electrons import ElectronicState, keywords_for
from mlpexplorer.calculators.source import resolve_calculator
from mlpexplorer.data.examples import xtb
from mlpexplorer.errors import InputError

AUTO, NO_GUIDE = "auto", "none"  # the words that stand where a guide's name does
_UNSTATED = ElectronicState()
_LOADING = threading.Lock()  # loading swaps stdout and the warning filters, which all threads share

_UP_TO_RADON = frozenset(chemical_symbols[1:87])
_MATERIALS_PROJECT = frozenset(chemical_symbols[1:95]) - {"Po", "At", "Rn", "Fr", "Ra"}
_ORGANIC = frozenset({"H", "C", "N", "O", "F", "P", "S", "Cl", "Br", "I"})
_EMT_ELEMENTS = frozenset({"Al", "Cu", "Ag", "Au", "Ni", "Pd", "Pt", "H", "C", "N", "O"})


@dataclass(frozen=True)
class NamedCalculator:
    """One row of the table.

    Attributes:
        title: Its name in a menu.
        make: Makes it from the electronic state and keywords.
        module: The top-level module that must be installed.
        requirement: What to give pip for that module.
        systems: What it is made for.
        elements: The elements that it knows, or None if its package alone can tell.
        honours: Which of "charge" and "multiplicity" change its results.
        weights: Where a pretrained network's weights come from. None if it is no network.
        fixed: Keywords that the name stands for, which cannot be changed.
        defaults: Keywords that can.
        needs_keywords: Whether the name alone is not enough to make it.
    """

    title: str
    make: Callable[..., Any]
    module: str
    requirement: str
    systems: Literal["molecular", "periodic", "both"]
    elements: frozenset[str] | None
    honours: tuple[str, ...] = ()
    weights: Literal["bundled", "downloaded"] | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    needs_keywords: bool = False

    @property
    def installed(self) -> bool:
        """Whether its package can be found. The package is not imported."""
        return find_spec(self.module) is not None

    @property
    def suits(self) -> str:
        """A sentence on what it is for."""
        systems = {"molecular": "molecules", "periodic": "periodic systems", "both": "any boundaries"}
        ignored = " and ".join(name for name in _BOTH if name not in self.honours)
        return (
            f"{self.title} is made for {systems[self.systems]}{f', and ignores {ignored}' * bool(ignored)}."
        )

    def lacks(self, symbols: Collection[str]) -> list[str]:
        """Return those of these elements that it does not know."""
        return [] if self.elements is None else sorted(set(symbols) - self.elements)

    def variant(self, title: str, **fixed: Any) -> "NamedCalculator":
        """Return the row for the same code with these keywords fixed."""
        return replace(self, title=title, fixed=fixed)


def _emt(state: ElectronicState, **parameters: Any) -> Any:
    return _from_ase("emt", state, parameters)


def _xtb(state: ElectronicState, **parameters: Any) -> Any:
    return xtb(**keywords_for("tblite", state) | parameters)


def _sevennet(state: ElectronicState, **parameters: Any) -> Any:
    from sevenn.calculator import SevenNetCalculator

    _check_keywords("SevenNet", parameters, _keywords_of(SevenNetCalculator))
    return SevenNetCalculator(**parameters)


def _chgnet(state: ElectronicState, model: str, **parameters: Any) -> Any:
    from chgnet.model import CHGNet

    from mlpexplorer.calculators.chgnet import CHGNetCalculator

    _check_keywords("CHGNet", parameters, _keywords_of(CHGNetCalculator))
    return CHGNetCalculator(CHGNet.load(model_name=model, use_device="cpu"), **parameters)


def _mace_mp(state: ElectronicState, **parameters: Any) -> Any:
    from mace.calculators import mace_mp

    return mace_mp(**parameters)


def _mace_off(state: ElectronicState, **parameters: Any) -> Any:
    from mace.calculators import mace_off

    return mace_off(**parameters)


def _uma(state: ElectronicState, model: str, task_name: str | None = None, **parameters: Any) -> Any:
    if task_name is None:  # each task is another level of theory, so none is a safe default
        raise InputError("UMA needs a task. Use uma-omol, uma-omat or uma-oc20, or give uma a task_name.")
    from fairchem.core import FAIRChemCalculator

    return FAIRChemCalculator.from_model_checkpoint(model, task_name=task_name, **parameters)


def _aimnet2(state: ElectronicState, model: str, **parameters: Any) -> Any:
    from aimnet.calculators import AIMNet2ASE

    return AIMNet2ASE(model, **{"charge": state.charge or 0, "mult": state.multiplicity or 1} | parameters)


_BOTH = ("charge", "multiplicity")
# fmt: off
_XTB = NamedCalculator("GFN2-xTB", _xtb, "tblite", "tblite", "molecular", _UP_TO_RADON, _BOTH)
_SEVENNET = NamedCalculator(
    "SevenNet-0", _sevennet, "sevenn", "sevenn", "periodic", _MATERIALS_PROJECT,
    weights="bundled", defaults={"model": "7net-0"},
)
_CHGNET = NamedCalculator(
    "CHGNet", _chgnet, "chgnet", "chgnet", "periodic", _MATERIALS_PROJECT,
    weights="bundled", defaults={"model": "0.3.0"},
)
_MACE_MP = NamedCalculator(
    "MACE-MPA-0", _mace_mp, "mace", "mace-torch", "periodic", _MATERIALS_PROJECT,
    weights="downloaded", defaults={"model": "medium-mpa-0", "default_dtype": "float64"},
)
_MACE_OFF = NamedCalculator(
    "MACE-OFF23", _mace_off, "mace", "mace-torch", "molecular", _ORGANIC,
    weights="downloaded", defaults={"model": "medium", "default_dtype": "float64"},
)
_UMA = NamedCalculator(  # its default settings round more coarsely than single precision on a GPU
    "UMA", _uma, "fairchem", "fairchem-core", "both", None,
    weights="downloaded", defaults={"model": "uma-s-1p2p1", "inference_settings": "high-precision"},
)
_AIMNET2 = NamedCalculator(
    "AIMNet2", _aimnet2, "aimnet", "aimnet", "molecular", _ORGANIC | {"B", "Si", "As", "Se"}, ("charge",),
    weights="downloaded", defaults={"model": "aimnet2"},
)
# fmt: on

CALCULATORS: Mapping[str, NamedCalculator] = {
    "emt": NamedCalculator("EMT", _emt, "ase", "ase", "both", _EMT_ELEMENTS),
    "xtb": _XTB,
    "gfn2-xtb": _XTB.variant("GFN2-xTB", method="GFN2-xTB"),
    "gfn1-xtb": _XTB.variant("GFN1-xTB", method="GFN1-xTB"),
    "sevennet": _SEVENNET,
    "sevennet-0": _SEVENNET.variant("SevenNet-0", model="7net-0"),
    "sevennet-l3i5": _SEVENNET.variant("SevenNet-l3i5", model="7net-l3i5"),
    "sevennet-mf-0": replace(
        _SEVENNET.variant("SevenNet-MF-0", model="7net-mf-0"), defaults={"modal": "PBE"}
    ),
    "chgnet": _CHGNET,
    "chgnet-r2scan": _CHGNET.variant("CHGNet (r²SCAN)", model="r2scan"),
    "mace-mp": _MACE_MP,
    "mace-off": _MACE_OFF,
    "uma": replace(_UMA, needs_keywords=True),
    "uma-omol": replace(_UMA.variant("UMA (OMol)", task_name="omol"), systems="molecular", honours=_BOTH),
    "uma-omat": replace(_UMA.variant("UMA (OMat)", task_name="omat"), systems="periodic"),
    "uma-oc20": replace(_UMA.variant("UMA (OC20)", task_name="oc20"), systems="periodic"),
    "aimnet2": _AIMNET2,
    "aimnet2-nse": replace(_AIMNET2.variant("AIMNet2-NSE", model="aimnet2-nse"), honours=_BOTH),
}
# Best first. No periodic guide has saved calls reliably, so none is taken unasked.
_GUIDES = ("gfn2-xtb", "gfn1-xtb")


def canonical(name: str) -> str:
    """Return the name as the table would spell it."""
    return name.strip().lower().replace("tblite", "xtb")


def named_calculator(name: str, /, state: ElectronicState = _UNSTATED, **parameters: Any) -> Any:
    """Make a calculator from its name.

    Args:
        name: A name in `CALCULATORS`, "pyscf", or ASE's name for a calculator, in any case.
        state: The charge and spin, for a calculator that has keywords for them. A network reads them from
            the structure, where a search puts them.
        **parameters: Keywords for the calculator.

    Returns:
        An ASE calculator.

    Raises:
        InputError: If the name is unknown, its package is missing, or it refuses the keywords.
    """
    name = canonical(name)
    try:
        make = _from_table if name in CALCULATORS else _from_ase
        return resolve_calculator(make(name, state, parameters))
    except InputError:
        raise
    except Exception as error:  # each package fails in its own way
        raise InputError(f"Cannot make the calculator {name}: {type(error).__name__}: {error}") from error


def guides_for(atoms: Atoms, molecule: bool) -> list[str]:
    """List the installed guides that `guide="auto"` may take, best first.

    Args:
        atoms: A structure of the system.
        molecule: Whether it is a molecule, even if it sits in a periodic box.
    """
    return [
        name
        for name in (_GUIDES if molecule or not atoms.pbc.any() else ())
        if (entry := CALCULATORS[name]).installed and not entry.lacks(atoms.symbols.species())
    ]


def check_elements(name: str, symbols: Collection[str]) -> None:
    """Refuse elements that a network of the table never learned, since some would still give a number."""
    entry = CALCULATORS.get(canonical(name))
    if entry and entry.weights and (unknown := entry.lacks(symbols)):
        raise InputError(f"{entry.title} was not trained on {', '.join(unknown)}. Choose another calculator.")


def _from_table(name: str, state: ElectronicState, parameters: dict[str, Any]) -> Any:
    entry = CALCULATORS[name]
    for key, value in entry.fixed.items():
        if parameters.get(key, value) != value:
            raise InputError(f"{name} stands for {key}={value!r}, so that cannot be {parameters[key]!r}.")
    keywords = {**entry.defaults, **parameters, **entry.fixed}
    if not entry.weights:
        return entry.make(state, **keywords)
    if not entry.installed:
        raise InputError(
            f"{name} is not installed. Run `{sys.executable} -m pip install {entry.requirement}`."
        )
    with _contained(show_notices=entry.weights == "downloaded"):
        calculator = entry.make(state, **keywords)
    # A network lists no parameters, and a run folder should say which weights its numbers come from.
    calculator.parameters.update({key: value for key, value in keywords.items() if "device" not in key})
    return calculator


@contextmanager
def _contained(show_notices: bool) -> Iterator[None]:
    """Keep a network's loading off stdout, and undo what it does to torch's settings and random numbers.

    With `show_notices`, what it prints of a download or a licence goes to stderr.
    """
    import torch

    with (
        _LOADING,
        redirect_stdout(sys.stderr if show_notices else io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        torch.random.fork_rng(devices=[]),
    ):
        dtype, threads = torch.get_default_dtype(), torch.get_num_threads()
        torch.set_default_dtype(torch.float32)  # which their layers are built in
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)


def _from_ase(name: str, state: ElectronicState, parameters: dict[str, Any]) -> Any:
    factory = _class_named(name)
    if name in ("emt", "lj", "morse"):
        _check_keywords(name, parameters, factory.default_parameters)
    return factory(**keywords_for(name, state) | parameters)


def _class_named(name: str) -> Any:
    if name == "pyscf":
        from mlpexplorer.calculators.pyscf import PySCF

        return PySCF
    try:
        return get_calculator_class("Psi4" if name == "psi4" else name)
    except (ImportError, AttributeError, ValueError) as error:
        if name in ase_names or (name.isidentifier() and find_spec(f"ase.calculators.{name}")):
            raise InputError(f"Cannot load the calculator {name}: {error}") from error
        raise InputError(
            f"There is no calculator {name!r}. Use {', '.join(CALCULATORS)}, pyscf, or one of ASE's: "
            f"{', '.join(ase_names)}. The command line also takes a model file, or file.py:function."
        ) from error


def _keywords_of(calculator_class: type) -> list[str]:
    return [key for key in inspect.signature(calculator_class).parameters if key != "kwargs"]


def _check_keywords(name: str, parameters: dict[str, Any], known: Collection[str]) -> None:
    """Refuse a keyword that the calculator would accept and ignore."""
    if unknown := sorted(set(parameters) - set(known)):
        raise InputError(f"{name} would ignore the parameter {unknown[0]!r}. It takes: {', '.join(known)}.")
