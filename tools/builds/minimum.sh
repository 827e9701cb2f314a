#!/usr/bin/env bash
# Builds and tests the committed tree with the oldest version of each dependency that
# pyproject.toml allows.
#
#   tools/builds/minimum.sh [PYTEST ARGUMENT...]
. "$(dirname "$0")/common.bash"

for purpose in build test; do
  python3 source/tools/builds/requirements.py $purpose
done | sed 's/>=/==/' >oldest.txt
install --no-compile -r oldest.txt
CC="$(command -v ccache || true) gcc" env/bin/pip install -q --no-deps --no-build-isolation ./source
env/bin/pip check

# The checkout's package has no extensions, and must not hide the wheel's.
git clone -q source tested
rm tested/pynn/__init__.py
cd tested
PATH=$work/env/bin:$PATH pytest -q -p no:cacheprovider "$@"
