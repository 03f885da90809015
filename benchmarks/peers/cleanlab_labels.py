"""cleanlab's defaults, on five-fold probabilities of logistic regression over TF-IDF."""

import sys
from pathlib import Path

import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict


def main(source: str, out: str, analyzer: str = "word") -> None:
    rows = pd.read_csv(source)
    labels = pd.factorize(rows["label"])[0]
    vectors = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    model, features = LogisticRegression(C=10, max_iter=300), vectors.fit_transform(rows["text"])
    chances = cross_val_predict(model, features, labels, cv=5, method="predict_proba", n_jobs=-1)
    Path(out).mkdir()
    rows[find_label_issues(labels, chances)].to_csv(Path(out, "issues.csv"), index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
