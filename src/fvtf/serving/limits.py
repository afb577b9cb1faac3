"""What one request may hold."""

from fvtf.data.ids import MAX_ID as MAX_ID

MAX_BYTES = 64_000_000
MAX_READER_BYTES = 1_000_000  # with the read token, which anyone may hold
MAX_HEAD = 500_000  # bytes of the URL and the headers
MAX_VALUES = 1_000_000  # in a body, and cells in the table that its rows make
MAX_ROWS = 100_000  # also the most candidates
MAX_COLUMNS = 1_000
MAX_K = 1_000
MAX_LIKED = 10_000
MAX_CONDITIONS = 100
MAX_CART = 100  # items whose neighbours are sought together
MAX_BOOSTS = 10
MAX_PICTURES = 1_000
MAX_PIXELS = 25_000_000  # of one picture: see `pictures.decode`
MAX_ALL_PIXELS = 1_000_000_000  # as they are decoded
MAX_TEXT = 100_000  # characters in a cell
MAX_LIST = 10_000  # values in a cell or a condition

# A list beyond these is ranked by itself, so that no batch waits for it.
BATCHED_K = 100
BATCHED_EVENTS = 5_000
BATCHED_VALUES = 300  # in liked, history, candidates and conditions together
BATCHED_CONDITIONS = 10
