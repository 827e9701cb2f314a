#!/usr/bin/env bash
# Builds the committed tree in other ways, each in a clean environment outside the checkout. Linux.
#
#   tools/check_builds.sh [sanitizers] [clang] [no-openmp] [sdist] [wheel] [git]
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$checkout" source

install() {
  rm -rf env source/build
  python3 -m venv env
  env/bin/pip install -q --no-cache-dir "$@"
}

test_kernels() {
  env/bin/pytest -q --capture=sys -k "not opencl" \
    source/tests/test_{kernels,streaming,gradcheck,training}.py
}

compare() {
  env/bin/pynn info
  env/bin/pynn compare --out "report-$1"
  test -s "report-$1/report.html"
}

make_sdist() {
  test -d dist && return
  python3 -m venv tools
  tools/bin/pip install -q build auditwheel patchelf
  tools/bin/python -m build -q --outdir dist source # the wheel is built from the sdist
}

for check in ${*:-sanitizers clang no-openmp sdist wheel git}; do
  echo "== $check"
  case $check in
    sanitizers)
      flags="-fsanitize=address,undefined -fno-sanitize-recover=all"
      CC=gcc CFLAGS="$flags -fno-wrapv" LDFLAGS=$flags install ./source pytest autograd
      # Python itself is not built with them, and keeps memory to the end on purpose.
      LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
        ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc test_kernels
      ;;
    clang)
      CC=clang LDSHARED="clang -shared" install ./source pytest autograd
      env/bin/pynn info
      test_kernels
      ;;
    no-openmp)
      PYNN_OPENMP=0 install ./source pytest autograd
      env/bin/pynn info | grep "without OpenMP"
      test_kernels
      ;;
    sdist)
      make_sdist
      install dist/*.tar.gz
      compare sdist
      ;;
    wheel)
      make_sdist
      PATH="$work/tools/bin:$PATH" auditwheel repair --wheel-dir repaired dist/*.whl
      install repaired/*.whl
      compare wheel
      ;;
    git)
      install "git+file://$checkout"
      compare git
      ;;
    *)
      echo "unknown check: $check" >&2
      exit 2
      ;;
  esac
done
echo "All builds passed."
