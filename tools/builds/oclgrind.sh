#!/usr/bin/env bash
# Runs every OpenCL kernel of the committed tree in Oclgrind, which reports races, accesses out of
# bounds and divergent barriers. Any report fails the check. Needs Debian's oclgrind.
. "$(dirname "$0")/common.bash"
install "./source[opencl]" pytest

oclgrind env/bin/pynn info | grep Oclgrind
# A whole gradient check is too slow to simulate, and other tests launch the tensor cores' kernels.
PYNN_REQUIRE_OPENCL=1 oclgrind --data-races --uniform-writes --log reports \
  env/bin/pytest -q source/tests/test_opencl_kernels.py -k "not gradient_check"
if [ -s reports ]; then
  head -n 60 reports >&2
  exit 1
fi
