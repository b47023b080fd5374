"""The model that "auto" stands for, by the language of the texts."""

import re
from collections.abc import Sequence

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SAMPLE_TEXTS = 2000
_SAMPLE_CHARACTERS = 400
# The English model cannot read other languages, while the multilingual one reads English.
_MOST_FOREIGN_TEXTS = 0.1
_MOST_FOREIGN_LETTERS = 0.02
_WORD = re.compile(r"[^\W\d_]+")
_ENGLISH = "the and of to is are was for with that this it my you not have can how what from i"
# Common words of the languages that often go a sentence without an accent.
_FOREIGN = {
    "Dutch": "het een ik niet mijn voor van zijn op te",
    "French": "le les et est je pas une des du pour mon avec sur ne",
    "German": "der das und ist ich nicht ein eine mit mein meine zu auf von wie im",
    "Indonesian": "yang dan saya tidak ini itu untuk dengan di ke bisa",
    "Italian": "il che di non per una sono della mio ho",
    "Polish": "nie jest na czy jak",
    "Scandinavian": "och og jag jeg inte ikke det att til",
    "Spanish and Portuguese": "el la los las de que en un por para con mi es se um uma meu minha",
    "Swahili and Tagalog": "kwa ya wa ni ang ng mga sa ako",
}
_VOTES = dict.fromkeys(_ENGLISH.split(), -1) | dict.fromkeys(" ".join(_FOREIGN.values()).split(), 1)


def default_model(texts: Sequence[str]) -> str:
    step = len(texts) // _SAMPLE_TEXTS + 1
    sample = [_WORD.findall(text[:_SAMPLE_CHARACTERS].lower()) for text in texts[::step]]
    verdicts = [_is_foreign(words) for words in sample if words]
    is_english = sum(verdicts) <= _MOST_FOREIGN_TEXTS * len(verdicts)
    return ENGLISH_MODEL if is_english else MULTILINGUAL_MODEL


def _is_foreign(words: list[str]) -> bool:
    letters = "".join(words)
    n_foreign = len(letters) - len(letters.encode("ascii", "ignore"))
    votes = sum(_VOTES.get(word, 0) for word in words)
    return votes > 0 or n_foreign > _MOST_FOREIGN_LETTERS * len(letters)
