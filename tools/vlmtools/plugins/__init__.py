"""All that a plug-in needs to import. docs/plugins.md describes it."""

from vlmtools.core.benchmark import Benchmark
from vlmtools.core.reply import Reply, Request
from vlmtools.core.sample import Sample
from vlmtools.core.verdict import Verdict
from vlmtools.scoring.aggregates import Mean
from vlmtools.sources.images import image_under
from vlmtools.sources.locations import LocalFiles
from vlmtools.sources.records import read_jsonl

__all__ = ["Benchmark", "LocalFiles", "Mean", "Reply", "Request", "Sample", "Verdict", "image_under", "read_jsonl"]
