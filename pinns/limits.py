"""The largest inputs that are accepted. Each lies well above what real problems need."""

FORMULA_LENGTH = 10_000
FORMULA_DEPTH = 200
FILE_BYTES = 256 * 2**20
ROWS = 2_000_000
CONFIG_BYTES = 2**20
CONFIG_VALUES = 100_000
POINTS = 2_000_000
WEIGHTS = 10_000_000
GAUSS_NEWTON_WEIGHTS = 10_000
STEPS = 10**9
STAGES = 1_000
PIECES = 100
ESTIMATE_UNITS = 400  # width times variables; the memory grows with its cube
RANGES = 3
TIMES = (1e-30, 1e30)
PACES = 1_000_000  # t_end, in times in which the motion changes notably
WINDOWS = 100_000
TRACK_CELLS = 400_000
CARS = 200
UNKNOWNS = 50
FUNCTIONS = 50
CROSSINGS = 20_000  # t_end, in times in which the fastest wave crosses the domain
UNITS = 50_000  # of the moving form in one window
KNOTS = 10_000_000  # the same in all its windows
