"""What each DFT code needs so that a call is a converged single point, at the geometry asked for."""

import re
import warnings
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import ase.io
from ase import Atoms

from mlpexplorer.calculators.identity import parameters_of
from mlpexplorer.calculators.source import is_a, is_gpaw, parts_of
from mlpexplorer.data.formats.ase_io import unconverged_steps
from mlpexplorer.data.inputs import single_point
from mlpexplorer.data.structures import read_structure
from mlpexplorer.errors import InputError

# Keywords of other codes that move the atoms, with a pattern for the values that do.
_MOVING = {
    "Abinit": {"ntime": r"[1-9]"},
    "Aims": {"relax_geometry": r"^(?!none)", "md_run": ""},
    "Castep": {"task": r"geom|dyn|transition"},
    "Dftb": {"driver_": r"[a-z]"},
    "LAMMPS": {"minimize": "", "run": r"^[1-9]"},
    "MOPAC": {"task": r"^(?!.*1scf)"},
    "NWChem": {"task": r"optimize|saddle|dynamics"},
    "Turbomole": {"task": r"optimi"},
}
_GAUSSIAN_JOBS = ("opt", "irc", "ircmax", "scan", "admp", "bomd")


def check_settings(calculator: Any) -> None:
    """Refuse settings that would move the atoms or give no forces, before any call is spent."""
    for part in parts_of(calculator, opaque=("SocketIOCalculator",)):  # over a socket, we move the atoms
        if fault := _fault_in(part, {key.lower(): value for key, value in parameters_of(part).items()}):
            raise InputError(f"{type(part).__name__} must compute single points with forces. {fault}")


def _fault_in(part: Any, settings: dict[str, Any]) -> str | None:
    if is_a(part, "Vasp"):
        return None if settings.get("interactive") else single_point.vasp_fault(settings)
    if is_a(part, "Espresso"):
        return single_point.espresso_fault(settings.get("calculation", "scf"))
    if is_a(part, "ORCA"):
        text = f"! {settings.get('orcasimpleinput', '')}\n{settings.get('orcablocks', '')}"
        has_forces = re.search("(en|num)grad|gradient", text, re.I)
        return single_point.orca_fault(text) or (None if has_forces else "Add EnGrad to orcasimpleinput.")
    if is_a(part, "Gaussian"):
        route = [*(job for job in _GAUSSIAN_JOBS if job in settings), str(settings.get("extra") or "")]
        return single_point.gaussian_fault(" ".join(["#", *route]))
    for key, pattern in next((rules for name, rules in _MOVING.items() if is_a(part, name)), {}).items():
        if key in settings and re.search(pattern, str(settings[key]), re.I):
            return f"{key}={settings[key]!r} moves the atoms. Leave it out."
    return None


def prepare(calculator: Any) -> None:
    """Work around each code's pitfalls, and clear old results, before a calculator's first call."""
    for part in parts_of(calculator):
        if is_gpaw(part):
            _switch_off_point_group(part)
        elif is_a(part, "Espresso") and "read_results" not in vars(part.template):
            # Inside the calculator, so that a wrapper adds to the right energy.
            template, part.template = part.template, copy(part.template)
            part.template.read_results = partial(_pw_results, template)
        _forget(part)  # results from before a change of attribute would still pass for current


def _pw_results(template: Any, directory: Path) -> dict[str, Any]:
    """Read pw.x's last energy. ASE takes the first, which for a hybrid functional lacks exact exchange."""
    results = dict(template.read_results(directory))
    last = read_structure(directory / template.outputname, format="espresso-out")
    if last.calc:  # or else `unconverged` says why not
        results["energy"] = results["free_energy"] = last.get_potential_energy()
    return results


def _switch_off_point_group(gpaw: Any) -> None:
    """Switch off GPAW's point group, since it refuses a geometry with less symmetry than its first."""
    symmetry = parameters_of(gpaw).get("symmetry", {})
    if symmetry == "off" or (isinstance(symmetry, dict) and symmetry.get("point_group") is False):
        return
    kept = symmetry if isinstance(symmetry, dict) else {}
    symmetry = {"point_group": False, "time_reversal": kept.get("time_reversal", True)}
    if hasattr(gpaw, "params"):
        gpaw.params = gpaw.new(txt=None, symmetry=symmetry).params
    else:  # the legacy calculator, whose `set` demands a new object, which no wrapper would see
        gpaw.parameters["symmetry"] = symmetry


def gives_stress(calculator: Any) -> bool:
    """Return whether it can compute a stress. GPAW says so in every mode, and can only with plane waves."""
    modes = (
        part.params.mode if hasattr(part, "params") else part.parameters["mode"]
        for part in filter(is_gpaw, parts_of(calculator))
    )
    names = (mode["name"] if isinstance(mode, dict) else getattr(mode, "name", mode) for mode in modes)
    return "stress" in getattr(calculator, "implemented_properties", ()) and set(names) <= {"pw"}


def recover(calculator: Any) -> None:
    """Reset the calculator after a failed call, since a diverged density is a bad guess for the next."""
    for part in parts_of(calculator):
        _forget(part)


def _forget(part: Any) -> None:
    if hasattr(part, "reset"):
        part.reset()
    elif is_gpaw(part):
        part._dft = None  # it has no public way to start afresh
    elif "results" in vars(part):
        part.results, part.atoms = {}, None


def free_energy(calculator: Any, energy: float) -> float:
    """Return the energy that the forces belong to. Asking ASE for a missing one could start another run."""
    mixer, results = getattr(calculator, "mixer", None), getattr(calculator, "results", {})
    if hasattr(mixer, "calcs") and "energy_contributions" in results:  # ASE drops it unless all parts have it
        shares = zip(mixer.weights, mixer.calcs, results["energy_contributions"], strict=True)  # type: ignore[union-attr]
        return sum(weight * free_energy(part, share) for weight, part, share in shares)
    return float(energy if results.get("free_energy") is None else results["free_energy"])


def unconverged(part: Any) -> str | None:
    """Return why this calculator's last SCF did not converge, where ASE lets that pass, or else None."""
    with suppress(InputError):  # the output of a crash says nothing of its SCF
        if (output := _output_of(part)) and (reasons := unconverged_steps(*output)):
            return f"its SCF did not converge ({reasons[max(reasons)].rstrip('.')})"
    # With an IBRION left over, ASE's verdict on VASP is about the forces, and not the SCF.
    about_forces = is_a(part, "Vasp") and parameters_of(part).get("ibrion") in (1, 2, 3)
    return "its SCF did not converge" if vars(part).get("converged") is False and not about_forces else None


def computed_geometry(part: Any) -> Atoms | None:
    """Return the atoms that the last results belong to, from the program's output if it has one."""
    if is_a(part, "Vasp") and getattr(part, "_xml_calc", None):
        return part._xml_calc.atoms[part.resort]
    if output := not is_a(part, "Vasp") and _output_of(part):
        with warnings.catch_warnings(action="ignore"):  # ASE has given them once
            return ase.io.read(output[0], format=output[1], do_not_split_by_at_sign=True)  # type: ignore[return-value]
    return vars(part).get("atoms")


def _output_of(part: Any) -> tuple[Path, str] | None:
    """Return the program's output file and its format, or None if there is none."""
    if is_a(part, "Vasp"):
        file, format = Path(part.directory, "OUTCAR"), "vasp-out"
    elif is_a(part, "Gaussian"):
        file, format = Path(f"{part.label}.log"), "gaussian-out"
    elif is_a(part, "Espresso", "ORCA"):
        file = part.directory / part.template.outputname
        format = "orca-output" if is_a(part, "ORCA") else "espresso-out"
    else:
        return None
    return (file, format) if file.is_file() else None
