"""From a saddle to a rate: true frequencies, the way down on both sides, and free energies."""

from mlpexplorer.search.analysis.api import analyse, analysis_of, check_temperature
from mlpexplorer.search.analysis.result import Analysis

__all__ = ["Analysis", "analyse", "analysis_of", "check_temperature"]
