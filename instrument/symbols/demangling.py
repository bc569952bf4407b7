"""Turns a linker's symbol into the name that the function has in its source."""

import re

from pycxxfilt import demangle

#: What compilers add to a copy or a part of a function, and linkers to a versioned one.
_SUFFIX = re.compile(r"(\.(cold|part|isra|constprop|lto_priv|llvm|localalias|specialized|\d+))+$|@.*")
_CYTHON = re.compile(r"__pyx_(f|pf|pw|gb)_(?=\d)")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
#: rustc's older mangling is C++'s, with these escapes and `$u7b$` for other characters.
_RUST_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_ANONYMOUS = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
_OPERATOR = re.compile(r"\boperator(\(\)|<=>|<<?=?|>>?=?|->| new| delete)")
_RUST_TRAIT = re.compile(r"^<(?:&(?:mut )?|dyn )*([\w:]+)")


def _cython_name(rest: str) -> str:
    """Cython writes each enclosing scope as its length, its name and `_`. It numbers a scope's `def`s."""
    scopes = []
    while (
        (length := re.match(r"\d+", rest))
        and rest[(end := length.end() + int(length[0])) :][:1] == "_"
        and rest[end + 1 :]
    ):
        scopes.append(rest[length.end() : end])
        rest = rest[end + 1 :]
    return ".".join([*scopes, rest.lstrip("0123456789")])


def _unescaped(rust: str) -> str:
    rust = rust.replace("::_$", "::$").removeprefix("_").replace("..", "::")
    rust = re.sub(r"\$u([0-9a-f]{2})\$", lambda found: chr(int(found[1], 16)), rust)
    return re.sub(r"\$([A-Z]+)\$", lambda found: _RUST_ESCAPES.get(found[1], found[0]), rust)


def _without_brackets(name: str) -> str:
    """Drops parameters and template arguments, which can run to thousands of characters."""
    kept, depth = [], 0
    for piece in re.findall(rf"({_OPERATOR.pattern}|->|.)", name):
        depth += piece[0] in "<("
        if not depth:
            kept.append(piece[0].replace(" ", "\0") if piece[1] else piece[0])
        depth -= depth and piece[0] in ">)"
    return "".join(kept)


def readable(symbol: str) -> str:
    symbol = _SUFFIX.sub("", symbol)
    try:
        name = demangle(symbol) or symbol
    except ValueError:
        return symbol
    if prefix := _CYTHON.match(name):
        return _cython_name(name[prefix.end() :].partition("(")[0])
    if _RUST_HASH.search(name):
        name = _unescaped(_RUST_HASH.sub("", name))
    elif symbol.startswith("_Z"):
        bare = re.sub(r" (const|volatile|&&?)(?=$|::| )", "", _without_brackets(_ANONYMOUS.sub("", name)))
        return bare.rpartition(" ")[2].replace("\0", " ") or name  # a template's return type comes first
    # Rust names a method `<Type as Trait>::method`.
    name = _RUST_TRAIT.sub(r"\1<", name)
    return re.sub(r"(::){2,}", "::", _without_brackets(name)).strip(":") or symbol
