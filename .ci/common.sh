# What .ci/run and .ci/full share. They need Debian (as root), Python 3.11, npm and micromamba, and install the rest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONDONTWRITEBYTECODE
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 DEBIAN_FRONTEND=noninteractive
# uWSGI is compiled in one thread. With more, its build changes the environment while another thread starts the
# compiler, which then fails now and then with "Bad address".
export CPUCOUNT=1

step() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }

install_tools() {
    local packages=() pair
    for pair in chromium:chromium go:golang-go perf:linux-perf callgrind_annotate:valgrind c++:g++ \
        readelf:binutils redis-server:redis-server runsc:runsc; do
        command -v "${pair%:*}" >/dev/null || packages+=("${pair#*:}")
    done
    compgen -G "/usr/lib/*/libjemalloc.so.2" >/dev/null || packages+=(libjemalloc2)
    if ((${#packages[@]})); then
        apt-get update -qq
        apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
    fi
    npm install --silent --global --prefix "$work/npm" speedscope
    export PATH="$work/npm/bin:$PATH"
}

# Each environment is the .venv of its own copy of the checkout, since an editable install builds the core in place.
copy_checkout() { # name
    git clone -q "$checkout" "$work/$1"
    git -C "$checkout" diff HEAD --binary | git -C "$work/$1" apply --index --allow-empty
    cd "$work/$1"
}

enter() { # name
    cd "$work/$1"
    source .venv/bin/activate
}

# Makes an environment, without aprof itself. The name `main` stands for this machine's python3.
create() { # name or version, extras, more packages
    local python=python3
    if [[ $1 != main ]]; then
        micromamba create -q -y -p "$work/python$1" -c conda-forge "python=$1" >/dev/null
        python=$work/python$1/bin/python
    fi
    copy_checkout "$1"
    "$python" -m venv .venv
    enter "$1"
    python - "$2" >.venv/requirements.txt <<'PYTHON'
import sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = project["optional-dependencies"]
wanted = project["dependencies"] + [name for extra in sys.argv[1].split(",") for name in extras[extra]]
print(*(name for name in wanted if not name.startswith("aprof")), sep="\n")
PYTHON
    printf '%s\n' "${@:3}" >>.venv/requirements.txt
    # uWSGI is compiled with the path of Python's library. That of a temporary Python is gone by the next run.
    if [[ $1 != main ]] && grep -qx uwsgi .venv/requirements.txt; then pip install --no-cache-dir uwsgi; fi
    pip install -r .venv/requirements.txt
}

build_core() { # compiler flags
    local headers
    headers=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
    rm -rf build runtime/*.so
    CFLAGS="-DNDEBUG -Wall -Wextra -Werror -isystem $headers $*" PIP_QUIET=0 \
        pip install -v --no-deps -e . >.venv/build.log 2>&1
    # Installing succeeds without a core, so a warning would otherwise go unseen.
    ls runtime/*.so >/dev/null || { cat .venv/build.log; exit 1; }
}

# Makes an environment with aprof in it, and leaves the current one as it is.
install() (
    create "$@"
    build_core -O3
)

# PyPI's builds of PyTorch bring several GB of CUDA with them, so this takes conda-forge's.
test_with_pytorch() ( # Python's version, PyTorch's version and build
    step "Autograd graphs on Python $1, with PyTorch ${2%=*}"
    micromamba create -q -y -p "$work/pytorch$1" -c conda-forge "python=$1" "pytorch=$2" >/dev/null
    copy_checkout "torch$1"
    "$work/pytorch$1/bin/python" -m venv --system-site-packages .venv
    enter "torch$1"
    pip install -e ".[test]"
    APROF_TESTS_REQUIRE_TOOLS=1 python -m pytest -q -m "" tests/integration/test_explain_tensors.py
)

test_checking_build() {
    build_core -O2 -DAPROF_CHECKED
    python -c 'from _aprof.runtime._core import CHECKED; assert CHECKED'
    python -m pytest -q tests/core tests/unit tests/integration/test_{coexistence,lifetimes,tracer}.py
}

test_under_address_sanitizer() {
    build_core -O1 -foptimize-sibling-calls -g -fsanitize=address,undefined -fno-sanitize-recover=all
    # With PYTHONMALLOC=malloc, AddressSanitizer sees every block that the ledger reads or reuses.
    LD_PRELOAD=$(cc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
        python -m pytest -q -m "core and not heavy and $QUICK"
}

test_under_thread_sanitizer() {
    # The hook on dlsym needs tail calls, which the sanitizer's own record of calls would prevent.
    build_core -O2 -g -fsanitize=thread --param=tsan-instrument-func-entry-exit=0
    # Nothing is suppressed. Without die_after_fork=0, a child of a process with threads could start none.
    LD_PRELOAD=$(cc -print-file-name=libtsan.so) TSAN_OPTIONS="halt_on_error=1 die_after_fork=0" \
        python -m pytest -q -m "not heavy and $QUICK" tests/core/test_native_{blocks,functions}.py
}

LIBRARIES=test,test-libraries,dask,opencensus,opentelemetry
#: What the README's test command runs.
QUICK='not (slow or long or soak or installs)'
