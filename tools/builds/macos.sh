#!/usr/bin/env bash
# Compiles and links universal2 extensions with OpenMP, as python.org's Python on a Mac asks for.
# Nothing is run. Needs micromamba, and Debian's clang, lld and llvm.
. "$(dirname "$0")/common.bash"

# Zig's package carries the headers of macOS's C library.
install --upgrade setuptools Cython numpy ziglang==0.13.0
libc=$(echo "$work"/env/lib/python*/site-packages/ziglang/lib/libc)
version=$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
env/bin/pip install -q --no-compile --target mac --platform macosx_14_0_arm64 --only-binary=:all: numpy
for platform in osx-arm64 osx-64; do
  CONDA_OVERRIDE_OSX=12 micromamba create -q -y -p "$work/$platform" --platform $platform \
    -c conda-forge --no-deps "python=$version" llvm-openmp
done
mkdir bin lib
ln -s "$(llvm-config --bindir)/llvm-lipo" bin/lipo
PATH=$work/bin:$(llvm-config --bindir):$PATH
lipo -create osx-*/lib/libomp.dylib -output lib/libomp.dylib

compiler="clang --target=x86_64-apple-macos12 -arch x86_64 -arch arm64"
cd source
CC="$compiler -nostdlibinc -isystem $libc/include/any-macos-any" \
  CFLAGS="-I$work/osx-arm64/include/python$version -I$work/osx-arm64/include -I$work/mac/numpy/_core/include" \
  LDSHARED="$compiler -fuse-ld=lld -mlinker-version=600 -bundle -undefined dynamic_lookup -L$libc/darwin -L$work/lib" \
  ../env/bin/python setup.py build_ext --inplace >../build.log 2>&1 || { tail -n 40 ../build.log && false; }

for core in x86_64:{baseline,avx2,avx512} arm64:{baseline,neon}; do
  for bits in 32 64; do
    name=_core_${core#*:}_$bits
    llvm-nm --arch "${core%:*}" pynn/backends/cpu/"$name".*.so >../symbols
    grep -q "T _PyInit_$name" ../symbols
    grep -q "U ___kmpc_fork_call" ../symbols
    echo "${core%:*} has $name, with OpenMP"
  done
done
