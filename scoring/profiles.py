"""The rankers, by the name of their profile."""

from blamerank.scoring.paper import PaperRanker
from blamerank.scoring.rank import DefaultRanker
from blamerank.scoring.ranker import Ranker

RANKERS: dict[str, Ranker] = {"default": DefaultRanker(), "paper": PaperRanker()}
