import os


def install_nvidia_smi(monkeypatch, folder, *, count, driver="580.65.06", capability="9.0"):
    """Put a stand-in for the driver's tool on the path. It prints what the real one does for our query."""
    lines = [f"{index}, GPU-{index}abc-def, NVIDIA H100, {driver}, {capability}" for index in range(count)]
    tool = folder / "bin" / "nvidia-smi"
    tool.parent.mkdir(exist_ok=True)
    tool.write_text("#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in lines))
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
