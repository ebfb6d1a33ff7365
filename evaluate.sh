#!/usr/bin/env bash
# InternVL's command line:  [GPUS=8] bash evaluate.sh CKPT DATASET [--dynamic] [--max-num N] [flags]
# Paths are relative to the working directory, which can be anywhere.
set -euo pipefail

checkout=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
if [ -f "$checkout/orchestrator/vlmdock/__init__.py" ]; then
  make --silent --no-print-directory -C "$checkout" install >&2
  exec "$checkout/.venv/bin/vlmdock" evaluate-sh "$@"
fi
# A copy of this script, say in place of InternVL's own, uses the installed command.
exec vlmdock evaluate-sh "$@"
