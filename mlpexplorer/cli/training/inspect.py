"""`mlpexplorer inspect`: what a data set holds, and how it was read."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ase.units import GPa

from mlpexplorer.cli.options import add_data_arguments, add_data_files, read_data
from mlpexplorer.data.summary import describe_states, summarise
from mlpexplorer.data.writing import check_new_file, write_dataset

_LISTED = 8  # compositions that are printed; --json gives all
_LISTED_SUSPECTS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data_files(parser, "data", "the frames")
    add("--out", type=Path, metavar="FILE", help="also write it to a new .xyz or .npz file")
    add("--json", action="store_true", help="print one JSON object")
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    # Suspects are set aside and shown. To write a file, the user must first say what becomes of them.
    undecided = arguments.skip_suspect is None and not arguments.out
    dataset = read_data(arguments.data, arguments, skip_suspect=undecided or arguments.skip_suspect)
    if arguments.out:
        check_new_file(dataset, arguments.out)
        write_dataset(dataset, arguments.out)
    summary = summarise(dataset)
    if arguments.json:
        print(json.dumps(summary))
        return 0
    for title, text in _rows(summary):
        print(f"{title:<16}{text}")
    if undecided and summary["suspects"]:
        print(
            "The figures above are without the suspects. Other commands stop at them, unless you pass "
            "--skip-suspect to leave them out, or --no-skip-suspect to keep them."
        )
    if arguments.out:
        print(f"Wrote {arguments.out}")
    return 0


def _rows(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    source, atoms = summary["source"], summary["atoms"]
    first, *rest = summary["files"]
    yield ("Files", f"{len(rest) + 1}, from {first} to {rest[-1]}") if rest else ("File", first)
    yield "Format", source["format"]
    if source["description"]:
        yield "Description", source["description"]
    kinds = {"periodic": summary["periodic_frames"], "isolated atoms": summary["isolated_atom_frames"]}
    kinds["without labels"] = summary["frames"] - summary["labelled_frames"]
    yield "Frames", "; ".join([f"{summary['frames']}", *(f"{n} {kind}" for kind, n in kinds.items() if n)])
    yield "Atoms", " to ".join(map(str, sorted({atoms["min"], atoms["max"]})))
    yield "Elements", ", ".join(summary["elements"])
    formulas = [f"{formula} ({frames})" for formula, frames in summary["compositions"].items()]
    order = "; the atom order varies" * (len(formulas) == 1 and not summary["same_atom_order"])
    yield "Composition", _first(formulas) + order
    if summary["states"]:
        yield "Charge and spin", describe_states(summary["states"])
    yield from _label_rows(summary)
    yield "Duplicates", _duplicates(summary)
    if source["unused_keys"]:
        yield "Unused keys", ", ".join(source["unused_keys"])
    for note in summary["notes"]:
        yield "Note", note
    if suspects := summary["suspects"]:
        yield "Suspects", f"{len(suspects)}" + "; --json lists them all" * (len(suspects) > _LISTED_SUSPECTS)
    for suspect in suspects[:_LISTED_SUSPECTS]:
        yield "", f"{suspect['place']}: {suspect['reason']}"


def _first(items: list[str]) -> str:
    return ", ".join(items[:_LISTED] + [f"{len(items) - _LISTED} more"] * (len(items) > _LISTED))


def _label_rows(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    source, units = summary["source"], summary["source"]["units"]
    read = [f"positions in {units['length']}"]
    if source["energy_key"]:
        read.append(f"energies ({source['energy_key']}) in {units['energy']}")
    if source["forces_key"]:
        read.append(
            f"{'gradients' if source['gradients'] else 'forces'} ({source['forces_key']}) in {units['force']}"
        )
    yield "File units", ", ".join(read)
    yield "Energy", _range(summary["energy_eV"], "eV")
    if source["energy_key"]:
        yield "Energy per atom", _range(summary["energy_per_atom_eV"], "eV")
    yield "Forces", _range(summary["force_component_eV_per_Angstrom"], "eV/Angstrom per component")
    if stresses := summary["stress_component_eV_per_Angstrom3"]:
        in_gpa = {name: value / GPa for name, value in stresses.items()}
        yield "Stresses", f"{_range(in_gpa, 'GPa per component')}; in {summary['stress_frames']} frames"
    if source["forces_key"]:
        match = source["forces_match_energies"]
        yield "Consistency", "the forces match the energies" if match else "not confirmed from these frames"


def _range(values: dict[str, float] | None, unit: str) -> str:
    if values is None:
        return "none"
    return f"{values['min']:.4f} to {values['max']:.4f} {unit}, standard deviation {values['std']:.4f}"


def _duplicates(summary: dict[str, Any]) -> str:
    if not summary["duplicates"]:
        return "none"
    places = summary["duplicate_places"]
    if len(summary["files"]) == 1:
        places = [
            [place.removesuffix(f" of {next(iter(summary['files']))}") for place in two] for two in places
        ]
        places = [[first.removeprefix("frame "), repeat] for first, repeat in places]
    examples = ", ".join(f"{repeat} repeats {first}" for first, repeat in places)
    conflicts = summary["duplicates_with_other_energies"]
    return f"{summary['duplicates']} ({examples})" + f"; {conflicts} with another energy" * bool(conflicts)
