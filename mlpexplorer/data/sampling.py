"""Labelled frames from Langevin molecular dynamics with any ASE calculator."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from ase.md.langevin import Langevin

from mlpexplorer.data.dataset import stored_results
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.settings import Settings, setting

_LONGEST_STEP = 3.0  # fs for hydrogen; a longer step cannot follow its vibrations
# The integration has failed once the kinetic energy passes the sum of these. Lower values fail sound runs.
_RUNAWAY = 50  # times the thermal kinetic energy
_RELEASED = 10.0  # eV per atom, which an unrelaxed start may release


@dataclass(frozen=True, kw_only=True)
class Sampler(Settings):
    """The settings of a run at constant temperature. Command-line options are made from these."""

    frames: int = setting(1000, "frames to keep")
    temperature: float = setting(300.0, "temperature in K")
    timestep: float = setting(0.5, "time step in fs")
    interval: float = setting(50.0, "time between kept frames in fs")
    equilibration: float = setting(1000.0, "time to discard at the start in fs", allow_zero=True)
    friction: float = setting(0.02, "Langevin friction in 1/fs")
    seed: int = setting(0, "seed of the velocities and the thermostat")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.interval < self.timestep:
            raise InputError("interval (--interval) is in fs, and cannot be shorter than the time step.")

    def __str__(self) -> str:
        return (
            f"Langevin dynamics at {self.temperature:g} K, time step {self.timestep:g} fs, "
            f"a frame every {self.interval:g} fs, seed {self.seed}"
        )

    def check(self, start: Atoms) -> None:
        """Refuse a time step that is too long for the lightest atom."""
        if self.timestep > (longest := _LONGEST_STEP * np.sqrt(start.get_masses().min())):
            raise InputError(f"timestep (--timestep) is in fs, and these atoms need less than {longest:.2g}.")

    def run(self, start: Atoms, calculator: Any) -> Iterator[Atoms]:
        """Yield each frame with its labels. Constraints hold in the dynamics, but not in the labels."""
        self.check(start)
        atoms = start.copy()
        atoms.calc = calculator
        rng = np.random.default_rng(self.seed)
        thermal = units.kB * self.temperature
        atoms.set_momenta(rng.normal(size=(len(atoms), 3)) * np.sqrt(atoms.get_masses() * thermal)[:, None])
        dynamics = Langevin(
            atoms,
            self.timestep * units.fs,
            temperature_K=self.temperature,
            friction=self.friction / units.fs,
            fixcm=False,  # ASE's fixcm samples the wrong distribution for small molecules
            rng=rng,
        )
        hottest = len(atoms) * (1.5 * _RUNAWAY * thermal + _RELEASED)
        for frame in range(self.frames):
            duration = self.interval + (self.equilibration if frame == 0 else 0)
            for _ in range(round(duration / self.timestep)):
                _step(dynamics, frame)
                if not atoms.get_kinetic_energy() < hottest:
                    raise InputError(
                        f"The dynamics blew up before frame {frame}. "
                        "Relax the structure first, or pass a shorter timestep (--timestep)."
                    )
            snapshot = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc)
            snapshot.info = {
                key: atoms.info[key] for key in atoms.info.keys() & {"charge", "multiplicity", "spin"}
            }
            snapshot.calc = SinglePointCalculator(snapshot, **stored_results(atoms))
            yield snapshot


def _step(dynamics: Langevin, frame: int) -> None:
    try:
        dynamics.step()
        dynamics.atoms.get_potential_energy()
    except Exception as error:  # a calculator may raise anything
        raise CalculatorError(f"The calculator failed before frame {frame}: {error!r}") from error
