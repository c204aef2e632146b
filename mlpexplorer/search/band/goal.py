"""The goal of ML-NEB: a path between two end points, with its saddles and wells, or its whole band."""

from dataclasses import dataclass, field, replace

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import SinglePoint, is_at
from mlpexplorer.potentials.gp.evidence import Hyperparameters
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.search.band.acquisition import Acquisition
from mlpexplorer.search.band.chain import Chain, Leg
from mlpexplorer.search.band.guidance import Guidance
from mlpexplorer.search.band.leg import WELL, Decision
from mlpexplorer.search.band.verification import resample, settle, unverified
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.geometry.path import IMAGES, respace, through
from mlpexplorer.search.options import SearchOptions
from mlpexplorer.search.plan import SearchPlan, SearchVerdict, ShownPath, Waystations
from mlpexplorer.search.surrogate.gaussian_process import GPSurrogate, coordinates_of, pairs_along
from mlpexplorer.search.surrogate.model import Model, informative
from mlpexplorer.search.surrogate.options import ON_SURROGATE, SurrogateOptions
from mlpexplorer.search.surrogate.potential import PotentialSurrogate

UNKNOWN = 0.1  # eV; with a larger σ half way, the first call goes there before any band is relaxed
DETOUR, RESTARTS = 1.6, 4  # a band this much longer than the first path is tried afresh, so many times
SHORTCUT = 0.8, 0.3  # the fresh band is taken at this share of the length, if it is under so many eV higher
KICK = 0.8  # Å by which the middle of another first path is pushed aside
INFORMATIVE = 0.003  # eV; a call at a smaller σ would tell nothing

NO_BARRIER = (
    "True calls along the path show no peak on it, so there is no saddle to report. "
    "The energy only falls from the higher end."
)


@dataclass(frozen=True, eq=False)
class BandState:
    surrogate: Hyperparameters
    path: np.ndarray  # positions of the band that the next relaxation starts from
    restarts: int = 0
    held: list[bool] = field(default_factory=lambda: [False])  # for each leg of `path`, as in Leg
    minima: list[np.ndarray] = field(default_factory=list)  # positions of the true calls between the legs
    stations: list[int] = field(default_factory=list)  # the images of `path` that are saddles or such minima
    dropped: str | None = None  # the name of a guide that did not help
    guidance: Guidance = field(default_factory=Guidance)
    # The band of the user's size, once images of it have been evaluated.
    band: np.ndarray | None = None
    top: int = 0
    verifiable: bool = False  # whether `top` is its highest image, and not only the one that was wanted


class BandGoal:
    """`first` holds the positions of the first path. If the user has `chosen` it, no other is tried."""

    state_type = BandState

    def __init__(
        self,
        atoms: Atoms,
        space: FreeCoordinates,
        ends: list[SinglePoint],
        first: np.ndarray,
        options: SearchOptions,
        prior_data: tuple[SinglePoint, ...] = (),
        chosen: bool = False,
    ) -> None:
        self._atoms, self._space, self._ends, self._options = atoms, space, ends, options
        self._first, self._chosen = space.coordinates(first), chosen
        prior = [coordinates_of(space, list(prior_data))] if prior_data else []
        self._pairs = pairs_along(atoms, space, self._first, *prior)
        self._process = GPSurrogate(self._pairs, space, ends, options.fmax, reaction=True)

    def plan(
        self, calls: list[SinglePoint], state: BandState | None, surrogate: SurrogateOptions
    ) -> SearchPlan:
        space, options, known = self._space, self._options, [*surrogate.prior_data, *calls]

        def alone() -> Acquisition:
            return self._acquisition(self._process.fit(known), calls)

        if state and surrogate.guide and state.guidance.has_misled(len(calls), self._first, alone):
            state = BandState(Hyperparameters(), space.positions(self._first), dropped=surrogate.guide.name)
        # A guide that was dropped stays so, and the band that it led to is no place to go on from.
        guide = (
            None if state and surrogate.guide and state.dropped == surrogate.guide.name else surrogate.guide
        )
        surface = self._process.fit(known, state.surrogate if state else None, guide)
        dropped = surrogate.guide.name if surrogate.guide and not surface.guide else None
        if state and dropped != state.dropped and not any(state.held) and not state.minima:
            state = None
        chain, restarts = self._chain(surface, calls, state), state.restarts if state else 0
        model: Model = surface

        def decide(acquisition: Acquisition, leg: Leg) -> Decision:
            nonlocal restarts, model
            middle = len(leg.band) // 2
            if len(calls) == 2 and not surface.guide and surface.sigmas(leg.band)[middle] > UNKNOWN:
                return Decision(leg.band, middle, "start")
            decision = acquisition.decide(leg.band, leg.held)
            # With a guide, the band was chosen from several when the guide had tried each.
            fresh = restarts < RESTARTS and len(chain.legs) == 1 and not (leg.held or surface.guide)
            if fresh and (direct := self._without_detour(acquisition, decision)):
                leg.band, decision, restarts = self._first, direct, restarts + 1
            if surrogate.method and decision.reason in ("explore", "rival", "top"):
                model = PotentialSurrogate(surrogate.method, self._atoms, space, known, surface)
                return acquisition.propose(model, leg.band)
            return decision

        wanted = chain.next_call(decide, check_images=options.verify != "band")
        following = BandState(
            surface.hyperparameters,
            space.positions(chain.path()),
            restarts,
            [leg.held for leg in chain.legs],
            [minimum.positions for minimum in chain.minima[1:-1]],
            dropped=dropped,
        )
        if surface.guide:
            strays = bool(wanted and wanted[1].reason == "explore")
            guidance = (state.guidance if state else Guidance()).after(len(calls), strays)
            following = replace(following, guidance=guidance)
            saddle = chain.saddles[0] if len(chain.legs) == 1 else None
            if saddle and (rival := guidance.rival(chain.acquisition(0), self._first, saddle)):
                return _plan(surface, rival[0], replace(following, guidance=rival[1]))
        if wanted:
            return self._asking(model, surface, _on_path(chain, *wanted), following)
        if surrogate.method and options.verify == "band":
            model = PotentialSurrogate(surrogate.method, self._atoms, space, known, surface)
        return self._concluding(model, chain, calls, following, state)

    def alternatives(self, plan: SearchPlan) -> list[BandState]:
        """The first path often crosses a hilltop, with another pass on each side of it."""
        if self._chosen:
            return []
        first, space = self._first, self._space
        found = np.array(
            [space.superposed(*each) for each in zip(space.coordinates(plan.state.path), first, strict=True)]
        )
        away = (first - found)[1:-1].mean(0)
        arch = KICK * np.sin(np.linspace(0, np.pi, len(first))) / (np.linalg.norm(away) + 1e-30)
        return [replace(plan.state, path=space.positions(first + np.outer(arch, away)))]

    def final(self, plan: SearchPlan) -> SearchPlan:
        """With the number of images that the user asked for."""
        assert plan.shown
        converged, state = plan.reason == "converged", plan.state
        if converged and self._options.verify == "band":
            return plan
        path, top = self._space.coordinates(state.path), plan.shown.places[0] if converged else None
        if len(state.held) > 1 and plan.verdict:
            band, places = through(self._pairs, path, state.stations, self._options.images)
            top = top and places[state.stations.index(top)]
        elif plan.verdict and len(path) == self._options.images:
            band = path  # with the images that calls have checked
        else:
            band, top = respace(self._pairs, path, top, self._options.images)
        return plan._replace(points=band[[top or 0]], shown=ShownPath(band, (top or 0,)))

    def _acquisition(self, surface: GPPosterior, calls: list[SinglePoint]) -> Acquisition:
        return Acquisition(surface, self._space, calls, self._options.fmax, (self._ends[0], self._ends[1]))

    def _chain(self, surface: GPPosterior, calls: list[SinglePoint], state: BandState | None) -> Chain:
        options, (initial, final) = self._options, self._ends
        acquisition = self._acquisition(surface, calls)
        path, held = (self._space.coordinates(state.path), state.held) if state else (self._first, [False])
        minima = [
            call
            for positions in (state.minima if state else ())
            for call in calls
            if is_at(call, positions) and self._space.force_at(call) < options.fmax
        ]
        if len(minima) != len(held) - 1:  # fmax is tighter now, or a result was corrected
            path, held, minima = respace(self._pairs, path, None, IMAGES)[0], [False], []
        return Chain(acquisition, [initial, *minima, final], path, held, options.verify == "steps")

    def _asking(self, model: Model, surface: GPPosterior, decision: Decision, state: BandState) -> SearchPlan:
        options = self._options
        if options.evaluate != "band" or decision.reason in ("minimum", "well", "check"):
            count, inner = min(options.batch, options.images - 2) - 1, decision.band[1:-1]
            others = count and informative(
                surface.covariance(inner), surface(inner)[0], decision.image - 1, count, INFORMATIVE
            )
            return _plan(model, replace(decision, others=tuple(1 + each for each in others or ())), state)
        decision, top = self._whole_band(model, decision)
        band = self._space.positions(decision.band)
        return _plan(model, decision, replace(state, band=band, top=top, verifiable=decision.reason == "top"))

    def _concluding(
        self, model: Model, chain: Chain, calls: list[SinglePoint], state: BandState, last: BandState | None
    ) -> SearchPlan:
        """Every leg is known. That is the verdict, unless the whole band is to be verified."""
        options, saddles = self._options, chain.saddles
        stations = Waystations(chain.minima[1:-1], saddles, [leg.plain for leg in chain.legs])
        tops = [_on_path(chain, index, leg.top) for index, leg in enumerate(chain.legs) if leg.top]
        found = [(saddle.energy, top) for saddle, top in zip(saddles, tops, strict=True) if saddle]
        joints = range(IMAGES - 1, len(state.path) - 1, IMAGES - 1)
        state = replace(state, stations=sorted([*joints, *(top.image for _, top in found)]))
        if not found:
            verdict = SearchVerdict("no-barrier", NO_BARRIER, stations=stations)
            return _plan(model, tops[0], state)._replace(verdict=verdict)
        decision, where = max(found, key=lambda each: each[0])[1], "at the top of the path"
        if options.verify == "band":
            decision, top = self._verify(model, decision, calls, last)
            band, where = self._space.positions(decision.band), "on every image"
            state = replace(state, band=band, top=top, verifiable=True)
        elif len(chain.legs) > 1:
            where = "at each saddle and intermediate"
        proof = f"The true force {where} is under {options.fmax:g} eV/Å."
        verdict = SearchVerdict("converged", proof, _notes(chain, state.dropped), stations=stations)
        return _plan(model, decision, state)._replace(
            verdict=verdict if decision.reason == "converged" else None
        )

    def _without_detour(self, acquisition: Acquisition, decision: Decision) -> Decision | None:
        """A band that an early surrogate led astray keeps its detour, which may cross a higher saddle."""
        if _length(decision.band) < DETOUR * _length(self._first):
            return None
        direct = acquisition.decide(self._first)
        excess = acquisition.surface(direct.band)[0].max() - acquisition.surface(decision.band)[0].max()
        margin = -WELL if decision.reason == "converged" else SHORTCUT[1]
        shorter = _length(direct.band) < SHORTCUT[0] * _length(decision.band)
        return direct if excess < margin and shorter else None

    def _whole_band(self, model: Model, decision: Decision) -> tuple[Decision, int]:
        """Asks for every inner image of a band of the user's size. Also gives the index of its top."""
        band, top = resample(decision.band, decision.image, self._options.images)
        if decision.reason == "top":
            band = settle(model, self._space, band, top, [], self._options.fmax / ON_SURROGATE)
        return Decision(band, top, decision.reason, others=tuple(set(range(1, len(band) - 1)) - {top})), top

    def _verify(
        self, model: Model, saddle: Decision, calls: list[SinglePoint], last: BandState | None
    ) -> tuple[Decision, int]:
        """Asks for the images that lack a small true NEB force. Also gives the index of the top."""
        space, options = self._space, self._options
        if last and last.verifiable and last.band is not None and len(last.band) == options.images:
            band, top = space.coordinates(last.band), last.top
            band[top] = space.superposed(saddle.band[saddle.image], band[top])
        else:
            band, top = resample(saddle.band, saddle.image, options.images)
        band, waiting = unverified(model, space, band, top, calls, options.fmax)
        if not waiting:
            return Decision(band, top, "converged"), top
        return Decision(band, waiting[0], "verify", others=tuple(waiting[1 : options.batch])), top


def _plan(model: Model, decision: Decision, state: BandState) -> SearchPlan:
    places = decision.image, *decision.others
    return SearchPlan(
        model, decision.band[list(places)], decision.reason, state, ShownPath(decision.band, places)
    )


def _on_path(chain: Chain, index: int, decision: Decision) -> Decision:
    """A decision about one leg, as one about the whole path."""
    return replace(
        decision, band=chain.path(index, decision.band), image=index * (IMAGES - 1) + decision.image
    )


def _notes(chain: Chain, dropped: str | None) -> list[str]:
    notes, highest = [], max(saddle.energy for saddle in chain.saddles if saddle)
    for name, end in zip(("initial", "final"), (chain.minima[0], chain.minima[-1]), strict=True):
        if end.energy > highest:
            notes.append(
                f"The {name} state lies {end.energy - highest:.3f} eV above the highest saddle. "
                "From there the energy falls into an intermediate, with no barrier."
            )
    if not all(leg.plain for leg in chain.legs):
        notes.append(
            'The path may have further steps, none of which sets the rate. verify="steps" resolves them.'
        )
    if dropped:
        notes.append(f"The guide, {dropped}, failed or disagreed with the calculator, and was done without.")
    return notes


def _length(band: np.ndarray) -> float:
    return np.linalg.norm(np.diff(band, axis=0), axis=1).sum()
