"""Spark ML's MinHashLSH: shingle, self-join under the distance limit, drop later rows, write Delta.

Four hash tables is the fewest that find 99.5% of pairs at a similarity of 0.8.
"""

import sys

from pyspark.ml.feature import HashingTF, MinHashLSH, NGram, RegexTokenizer
from pyspark.sql import SparkSession
from pyspark.sql import functions as F


def main(source: str, out: str) -> None:
    spark = SparkSession.builder.getOrCreate()
    rows = spark.read.format(source.rsplit(".")[-1].replace("jsonl", "json"))
    rows = rows.schema("id string, text string").load(source)
    words = RegexTokenizer(inputCol="text", outputCol="words", pattern=r"\W+").transform(
        rows.withColumn("node", F.monotonically_increasing_id())
    )
    shingles = NGram(n=5, inputCol="words", outputCol="shingles").transform(words)
    hashing = HashingTF(inputCol="shingles", outputCol="set", numFeatures=1 << 30, binary=True)
    sets = hashing.transform(shingles).select("id", "node", "set")
    model = MinHashLSH(inputCol="set", outputCol="hashes", numHashTables=4, seed=1).fit(sets)
    hashed = model.transform(sets).cache()
    pairs = model.approxSimilarityJoin(hashed, hashed, 0.2)
    dropped = pairs.where("datasetA.node < datasetB.node").select("datasetB.id").distinct()
    rows.join(dropped, "id", "anti").write.format("delta").save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
