"""A metric for any benchmark: how many words a reply has.

vlmdock eval CKPT sanity --plugin examples/plugins/metric.py
"""

from vlmtools.plugins import Reply, Sample


def words(sample: Sample, reply: Reply) -> float:
    return len(reply.text.split())


METRICS = {"words": words}
