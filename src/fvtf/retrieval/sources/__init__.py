"""The sources of candidates and of their features. A new one is a file here, and a line in SOURCES."""

from fvtf.retrieval.sources.base import Source
from fvtf.retrieval.sources.diffusion import Diffusion
from fvtf.retrieval.sources.ease import Ease
from fvtf.retrieval.sources.embeddings import Embeddings
from fvtf.retrieval.sources.fallback import Fallback
from fvtf.retrieval.sources.order_factors import OrderFactors
from fvtf.retrieval.sources.popularity import Popularity
from fvtf.retrieval.sources.random_walk import RandomWalk
from fvtf.retrieval.sources.repeats import Repeats
from fvtf.retrieval.sources.season import Season
from fvtf.retrieval.sources.sequence import Sequence
from fvtf.retrieval.sources.transitions import Transitions

# A model folder knows a source by its name here.
SOURCES: dict[str, type[Source]] = {
    "popularity": Popularity,
    "embeddings": Embeddings,
    "random_walk": RandomWalk,
    "ease": Ease,
    "transitions": Transitions,
    "order_factors": OrderFactors,
    "diffusion": Diffusion,
    "season": Season,
    "repeats": Repeats,
    "sequence": Sequence,
    "fallback": Fallback,
}
