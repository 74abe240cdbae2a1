"""From a corpus to a model.

Word vectors are trained by trainer.py. The model and its loss are fastText's, but the loop is arranged to
fetch fewer rows, since that is where the time goes: see tables.py and kernels/learning/windows.py. CBOW
weighs the words of a context evenly, where fastText weighs them by their number of n-grams.
"""

from ftstore.training.extending import ExtensionReport
from ftstore.training.trainer import train

__all__ = ["ExtensionReport", "train"]
