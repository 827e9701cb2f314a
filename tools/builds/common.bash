# What the checks share. It leaves them in an empty folder, with the committed tree in ./source.
set -euo pipefail
checkout=$(git -C "$(dirname "${BASH_SOURCE[0]}")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q "$checkout" "$work/source"
interpreter=$(cd "$checkout" && "python$(<.python-version)" -c 'import sys; print(sys.executable)')
cd "$work"
unset PYTHONPATH

# The project's Python, which need not be the system's default.
python3() { "$interpreter" "$@"; }

install() {
  python3 -m venv env
  env/bin/pip install -q --no-cache-dir "$@"
}

install_for_tests() {
  install ./source pytest autograd scipy
}

# With a sanitizer's flags, which Python itself is not built with.
install_sanitized() {
  CC=gcc CFLAGS="$* -g1 -fno-wrapv" LDFLAGS="$*" install_for_tests
}

test_kernels() {
  env/bin/pytest -q --capture=sys -k "not opencl" \
    source/tests/test_{operations,kernels,streaming,gradcheck,training}.py
}

compare() {
  env/bin/pynn info
  env/bin/pynn compare --out report
  test -s report/report.html
}

# With no options, the wheel is built from the sdist.
build_distributions() {
  python3 -m venv tools
  tools/bin/pip install -q build auditwheel patchelf
  tools/bin/python -m build --outdir dist "$@" source >build.log || { cat build.log && false; }
}
