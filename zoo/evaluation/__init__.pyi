from .error_rates import Score as Score
from .error_rates import score as score
from .plots import plot_alignments as plot_alignments
from .runs import Evaluation as Evaluation
from .runs import evaluate as evaluate
