#!/usr/bin/env bash
# Cross-builds the committed tree's win_amd64 wheel, and tries it in a Windows Python under Wine.
#
#   [STEPS="commands tests speed"] tools/builds/windows.sh [PYTEST ARGUMENT...]
#
# Needs micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32. The Windows Python,
# the Wine prefix and the wheel are kept in ~/.cache/pynn/windows. Tests are named as tests/NAME.py.
. "$(dirname "$0")/common.bash"

version=$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pynn/windows
windows=$cache/python$version tools=$cache/tools$version
ccache=$(command -v ccache || true)
export WINEPREFIX=$cache/prefix WINEDEBUG=-all WINEPATH="Z:$windows;Z:$windows/Library/bin"
# NumPy aborts in Wine's own C runtime. The rest stops Wine from offering to fetch .NET and a browser.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml="

# Wine cannot write straight to a file.
in_wine() { wine "$@" 2>&1 </dev/null | sed -u '/wine32\|multiarch/d'; }
python() { in_wine "$windows/python.exe" "$@"; }

prepare() {
  local wanted
  python3 source/tools/builds/requirements.py build >build.txt
  # pip judges markers by this system, so what only Windows needs is named here. Dask's scheduler
  # hangs in Wine 8, which has no OpenCL device either.
  wanted=$(python3 source/tools/builds/requirements.py test | grep -v 'dask\|pyopencl')
  printf '%s\n' "$wanted" pip colorama tzdata >windows.txt
  if ! cat build.txt windows.txt | cmp -s - "$windows/requirements.txt"; then
    rm -rf "$windows" "$tools"
    python3 -m venv "$tools"
    "$tools/bin/pip" install -q -r build.txt
    micromamba create -q -y -p "$windows" --platform win-64 -c conda-forge "python=$version"
    rm -rf "${windows:?}/lib" # to Windows, this hides Lib
    rm "$windows/DLLs/_wmi.pyd" # it aborts in Wine 8, and Python does without it
    "$tools/bin/pip" install -q --no-compile --target "$windows/Lib/site-packages" \
      --platform win_amd64 --only-binary=:all: -r windows.txt
    x86_64-w64-mingw32-gcc -shared source/tools/builds/process_prng.c -o "$windows/bcryptprimitives.dll"
    cat build.txt windows.txt >"$windows/requirements.txt"
  fi
  test -d "$WINEPREFIX" || in_wine winecfg -v win10
}

# setup.py asks the compiler for its instruction sets and OpenMP, so only the compiler changes.
build() {
  local compiler=x86_64-w64-mingw32-gcc tag=${version/./}
  printf '[build_ext]\nlibraries=:python%s.dll\nlibrary_dirs=%s\n' "$tag" "$windows" >cross.cfg
  printf '[bdist_wheel]\nplat_name=win_amd64\n' >>cross.cfg
  rm -rf "$cache/dist"
  $compiler -O2 -c source/tools/builds/windows_entry.c -o entry.o
  # Windows aligns its stack to only 16 bytes, and gcc would spill wider vectors as if aligned.
  CC="$ccache $compiler" DIST_EXTRA_CONFIG=$work/cross.cfg \
    LDSHARED="$compiler -shared -static -s $work/entry.o \
      -Wl,--entry=extension_entry,--wrap=__mingwthr_key_dtor" \
    SETUPTOOLS_EXT_SUFFIX=.cp$tag-win_amd64.pyd CFLAGS="-DNDEBUG -DMS_WIN64 -fwrapv \
      -Wa,-muse-unaligned-vector-move -I$windows/include \
      -I$windows/Lib/site-packages/numpy/_core/include" \
    "$tools/bin/pip" wheel -q --no-deps --no-build-isolation -w "$cache/dist" ./source
  python3 -m zipfile -e "$cache"/dist/*.whl unpacked
  ls unpacked/pynn/backends/cpu/_core_{baseline,avx2,avx512}_{32,64}.*.pyd >/dev/null
  if find unpacked -name '*.pyd' -exec x86_64-w64-mingw32-objdump -p {} + | grep 'DLL Name' |
    grep -iv "kernel32\|msvcrt\|python$tag"; then
    echo "The wheel needs libraries that Windows lacks." >&2
    exit 1
  fi
  python -m pip install -q --no-index --no-deps --force-reinstall --no-warn-script-location \
    "Z:$(ls "$cache"/dist/*.whl)"
}

commands() {
  pynn() { in_wine "$windows/Scripts/pynn.exe" "$@"; }
  pynn info | tee info.txt
  if grep -q "without OpenMP" info.txt; then exit 1; fi
  pynn compare --out report --seeds 1 --epochs 2 --no-progress
  pynn train report/sp500-sample.csv --model lstm --label return --epochs 2 --out model --no-progress
  pynn predict model report/sp500-sample.csv --out forecasts.csv
  pynn export model --out model.onnx --expert
  ls report/report.html forecasts.csv model.{onnx,mqh,mq5} >/dev/null
}

tests() {
  # The checkout's package has no extensions, and must not hide the wheel's.
  git clone -q source tested
  rm tested/pynn/__init__.py
  (cd tested && python -m pytest -q -p no:cacheprovider "$@")
}

# The systems take turns, and each keeps its best time, so that a busy moment hurts neither.
speed() {
  git -C source clean -qfdx
  CC="$ccache gcc" "$tools/bin/pip" install -q --no-deps --no-build-isolation --target linux ./source
  local script=source/tools/builds/training_speed.py
  for _ in 1 2 3; do
    PYTHONPATH=linux "$tools/bin/python" $script >>linux.jsonl
    python $script >>windows.jsonl
  done
  python3 $script linux.jsonl windows.jsonl
}

prepare
build
for step in ${STEPS:-commands tests speed}; do
  echo "== $step"
  $step "$@"
done
echo "Windows passed, with $(ls "$cache"/dist/*.whl)"
