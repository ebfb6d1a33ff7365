from tests.support.shared import REPOSITORY

EXAMPLES = REPOSITORY / "examples"
EXAMPLE_PLUGINS = [f"--plugin={EXAMPLES}/plugins/{kind}.py" for kind in ("model", "metric", "benchmark")]
