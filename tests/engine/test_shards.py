from hypothesis import given, settings
from hypothesis import strategies as st

from vlmtools.core.sample import Media, Prepared, Sample
from vlmtools.engine.shards import Shard


@settings(derandomize=True, max_examples=50, database=None, deadline=None)
@given(images=st.lists(st.integers(0, 12), max_size=40), count=st.integers(1, 5))
def test_shards_cover_each_sample_once_and_never_split_an_image(images, count):
    prepared = [Prepared(Sample(str(n), "?"), (Media("", str(image), 1, 1),)) for n, image in enumerate(images)]
    taken = [Shard(index, count).take(prepared) for index in range(count)]
    assert sorted(int(each.sample.id) for part in taken for each in part) == list(range(len(images)))
    assert sum(len({each.media for each in part}) for part in taken) == len(set(images))
    assert max(map(len, taken)) - min(map(len, taken)) <= max(map(images.count, images), default=0)
