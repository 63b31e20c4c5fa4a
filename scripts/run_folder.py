"""The names of what `bam run` writes."""

FIRST_PASS, MODEL, OWN_LM = "first-pass.h5", "model", "training-text.arpa"
FIRST_WEIGHTS, WEIGHTS = "first-pass-weights.json", "weights.json"
LISTS = "test.nbest.jsonl", "test.rescored.jsonl"
RESULTS, REPORT, DETAILS = "results.json", "report.html", "test.details.json"
