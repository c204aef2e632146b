"""Molecular DFT with PySCF. Unlike PySCF's own adapter, its parameters identify it to a run folder."""

from typing import Any

from ase import Atoms
from ase.calculators.calculator import CalculationFailed, Calculator, all_changes
from ase.units import Bohr, Hartree

from mlpexplorer.errors import InputError


class PySCF(Calculator):
    implemented_properties = ["energy", "free_energy", "forces"]  # noqa: RUF012

    def __init__(
        self, xc: str = "PBE", basis: str = "6-31G*", charge: int = 0, multiplicity: int = 1
    ) -> None:
        try:
            import pyscf  # noqa: F401
        except ImportError as error:
            raise InputError("PySCF is an extra. Install it with: pip install pyscf") from error
        super().__init__(xc=xc, basis=basis, charge=charge, multiplicity=multiplicity)

    def calculate(self, atoms: Any = None, properties: Any = None, system_changes: Any = all_changes) -> None:
        from pyscf import dft, gto

        super().calculate(atoms)
        molecule: Atoms = self.atoms
        given = self.parameters
        if molecule.pbc.any():
            raise CalculationFailed("this calculator takes molecules, and the structure is periodic")
        geometry = list(zip(molecule.symbols, molecule.positions, strict=True))
        built = gto.M(
            atom=geometry, basis=given.basis, charge=given.charge, spin=given.multiplicity - 1, verbose=0
        )
        field = dft.KS(built, xc=given.xc)
        energy = field.kernel() * Hartree
        if not field.converged:
            raise CalculationFailed("the SCF did not converge")
        gradients = field.nuc_grad_method()
        gradients.grid_response = True  # else the forces are not quite those of the energy
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "forces": -gradients.kernel() * Hartree / Bohr,
        }
