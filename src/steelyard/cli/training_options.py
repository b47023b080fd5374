"""From the options of `train` to what they ask for, for one label a row or several."""

from pathlib import Path
from typing import TYPE_CHECKING

from steelyard.runtime.errors import InputError

if TYPE_CHECKING:
    from steelyard.features.text.vectorizer import TextVectorizer
    from steelyard.validation.schemes import Validation


def check_test_file(test: Path | None, holds_out: object) -> None:
    if test and holds_out:
        raise InputError(
            "--test gives the rows to judge on. Leave out --validation, --folds, --repeats, "
            "--test-size and --spark."
        )
    if test and not test.exists():
        raise InputError(f"There is no test file {test}. Check the name.")


def validation_of(
    method: str | None,
    test_size: float,
    folds: int | None,
    repeats: int,
    gap: str | None,
    known_entities: bool,
    time: str | None,
) -> "Validation":
    from steelyard.validation.schemes import Validation

    method = str(method or ("holdout" if folds is None else "kfold"))
    folds = 5 if folds is None else folds
    scheme = Validation(method, test_size, folds, repeats, gap or 0, known_entities)
    scheme.check(timed=time is not None)
    return scheme


def text_vectorizer(char_ngrams: int | None, dictionary: Path | None) -> "TextVectorizer":
    from steelyard.features.text.vectorizer import TextVectorizer

    try:
        lines = dictionary.read_text("utf-8-sig").splitlines() if dictionary else []
    except UnicodeDecodeError:
        raise InputError(f"{dictionary} is not UTF-8 text. Save it as UTF-8.") from None
    return TextVectorizer(
        char_ngrams=None if char_ngrams is None else (2, char_ngrams),
        user_words=[line.strip() for line in lines if line.strip()] or None,
    )
