from .archive.model_file import load as load
from .metrics.evaluation import evaluate as evaluate
from .metrics.evaluation import evaluate_confusion as evaluate_confusion
from .metrics.evaluator import Evaluator as Evaluator
from .metrics.result import Evaluation as Evaluation
from .metrics.scorers import scorer as scorer
from .runtime.errors import InputError as InputError
from .runtime.errors import Note as Note
