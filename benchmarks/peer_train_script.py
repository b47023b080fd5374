"""The main job as people do it without steelyard: ``python peer_train_script.py CORPUS``."""

import sys
from multiprocessing import Pool
from pathlib import Path

import rjieba
from imblearn.over_sampling import SMOTE
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split


def words(path):
    return [word for word in rjieba.cut(path.read_text("gb18030", "replace")) if word.isalnum()]


def counts(paths):
    hasher = HashingVectorizer(analyzer=words, n_features=2**18, alternate_sign=False, norm=None)
    return hasher.transform(paths)


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).glob("*/*.txt"))
    labels = [path.parent.name for path in paths]
    train, test, y_train, y_test = train_test_split(
        paths, labels, test_size=0.3, stratify=labels, random_state=0
    )
    with Pool(2) as pool:
        X_train, X_test = pool.map(counts, [train, test])
    weigher = TfidfTransformer(sublinear_tf=True).fit(X_train)
    X, y = SMOTE(random_state=0).fit_resample(weigher.transform(X_train), y_train)
    forest = RandomForestClassifier(250, n_jobs=-1, random_state=0).fit(X, y)
    print(classification_report(y_test, forest.predict(weigher.transform(X_test)), digits=3))
