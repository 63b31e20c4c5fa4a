"""The jobs of three verbs as scripts on crowd-kit and scikit-learn. Each imports only its own.

Usage: python bench/peers.py consensus|transfer|topics INPUT... OUTPUT
"""

import sys
import time


def consensus(answers, output):
    """Prints the CPU seconds of the aggregation alone."""
    import pandas
    from crowdkit.aggregation import ROVER, DawidSkene

    answers = pandas.read_csv(answers, dtype=str, keep_default_na=False)
    kind = answers.columns[2]
    method = DawidSkene() if kind == "label" else ROVER(str.split, " ".join)
    start = time.process_time()
    merged = method.fit_predict(answers)
    print(time.process_time() - start)
    merged.rename(kind).to_csv(output)


def transfer(source, target, output):
    """Self-training, the nearest that scikit-learn has."""
    import numpy as np
    from scipy.sparse import vstack
    from sklearn.datasets import load_svmlight_files
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.semi_supervised import SelfTrainingClassifier

    known, labels, new, _ = load_svmlight_files([source, target])
    documents = TfidfTransformer().fit_transform(vstack([known, new]))
    model = SelfTrainingClassifier(LogisticRegression(alpha=0.1))
    model.fit(documents, np.append(labels, np.full(new.shape[0], -1)))
    np.savetxt(output, model.predict(documents[len(labels) :]), "%d")


def topics(said, output):
    """One fit of LDA, and the number of groups with the best silhouette."""
    import csv
    from collections import defaultdict
    from pathlib import Path

    import numpy as np
    from sklearn.cluster import KMeans
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.metrics import silhouette_score

    texts = defaultdict(list)
    for row in csv.DictReader(Path(said).read_text(encoding="utf-8").splitlines()):
        texts[row["user"]].append(row["text"])
    counter = CountVectorizer(stop_words="english", min_df=2)
    counts = counter.fit_transform(map(" ".join, texts.values()))
    shares = LatentDirichletAllocation(10, max_iter=30, random_state=0).fit_transform(counts)
    tries = (KMeans(size, n_init=5, random_state=0).fit_predict(shares) for size in range(2, 21))
    groups = max(tries, key=lambda groups: silhouette_score(shares, groups))
    np.savetxt(output, np.column_stack((groups, shares)))


if __name__ == "__main__":
    {job.__name__: job for job in (consensus, transfer, topics)}[sys.argv[1]](*sys.argv[2:])
