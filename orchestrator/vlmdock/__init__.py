"""The host side: plans a run, hands it to a runner, and gathers the results. It never imports torch."""
