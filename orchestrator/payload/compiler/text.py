"""What the compiler would see of a source file: its preprocessed text, and the files that it comes from."""

from __future__ import annotations

import os
import re
from hashlib import sha256

from .call import MODULE_FLAGS, Call, names_in_depfile
from .memo import Text, stamp_of
from .places import Places
from .settings import Settings
from .tools import Identity, Scratch, UncacheableError, digest, hash_of, read

# As in `# 12 "core.h" 1`. A line break comes first, because searching for one is much faster than for `^`.
_MARKER = re.compile(rb'\n# (\d+) "((?:[^"\\\n]|\\.)*)"')
_PRECOMPILED = re.compile(rb'\n#pragma GCC pch_preprocess "([^"\n]*)"')
_MODULE = re.compile(rb"\n[ \t]*(?:export\s+)?(?:import|module)\b|\n#pragma clang module")
_ASSEMBLER_INCLUDE = re.compile(rb'\.include[\s\\"]')
_STRING_BREAK = re.compile(rb'"\s*"')
_PLACE = re.compile(rb"__builtin_(?:FILE|LINE|COLUMN|source_location)")
_CONDITION = re.compile(rb"\n[ \t]*#[ \t]*(?:if|elif|define)\b(?:\\\r?\n|[^\n])*")
_FILE_NAME = re.compile(rb'[<"]([\w./+-]+)[>"]')
_CODE_FLAG = re.compile(r' "?(-[fmOg][\w=,+.-]*|-std=[\w+]+)(?="?\s)')


def preprocessed(call: Call, places: Places, identity: Identity, settings: Settings, scratch: Scratch) -> Text:
    """Run the preprocessor. Raise UncacheableError if the object would depend on more than its text shows."""
    flags = ["-E", "-w", "-MD", "-MF", scratch.path(".d"), "-MT", "object"]
    if call.makes_precompiled_header or any(flag in ("-g3", "-ggdb3", "-fdebug-macro") for flag in call.flags):
        flags.append("-dD")
    if not identity.is_clang:
        flags.append("-fpch-preprocess")
    if identity.is_script:
        flags.append("-v")
    command = [*settings.compiler, *places.flags, *call.words_without_outputs, *flags]
    is_instrumented = any(flag.startswith("-fsanitize") for flag in call.flags)
    # Clang names a lambda after its line. GCC's object has no lines unless they are asked for.
    has_lines = (
        identity.writes_debug_information or identity.is_clang or is_instrumented or call.makes_precompiled_header
    )
    text, said = scratch.answer_of(command if has_lines else [*command, "-P"])
    asks_for_place = _PLACE.search(text) is not None
    if not has_lines and (asks_for_place or b"pch_preprocess" in text):
        text, said = scratch.answer_of(command)
    text = b"\n" + text
    precompiled = [*map(os.fsdecode, _PRECOMPILED.findall(text)), *_precompiled_for_clang(call, identity)]
    has_paths = identity.writes_debug_information or is_instrumented or asks_for_place
    text = _with_stable_markers(_PRECOMPILED.sub(b"", text) if precompiled else text, places if has_paths else None)
    _refuse_hidden_inputs(text, call)
    facts = [
        sha256(text).hexdigest(),
        [stamp_of(path, settings) for path in precompiled],
        # A script may add flags for some files only.
        _CODE_FLAG.findall("\n".join(line for line in said.splitlines() if " -E " in line)),
        places.as_in_object(places.working_folder) if has_paths else "",
        places.way_to_base if is_instrumented or asks_for_place else "",
    ]
    reads = names_in_depfile(os.fsdecode(read(scratch.path(".d"))))
    names_python = any(os.fsencode(mark) in text for mark in [*settings.python_marks, settings.base] if mark)
    return Text(digest(facts), list(dict.fromkeys([*reads, *precompiled])), is_portable=not names_python)


def as_nvcc_reads_it(call: Call, places: Places, settings: Settings, scratch: Scratch) -> Text:
    """nvcc preprocesses for the host and for each GPU, and can show only one of those. So the files count whole."""
    listing, _ = scratch.answer_of([*settings.compiler, *call.words_without_outputs, "-M"])
    reads = names_in_depfile(os.fsdecode(listing))
    has_date = False
    for path in reads:
        text = read(path)
        _refuse_hidden_inputs(text, call)
        has_date = has_date or any(name in text for name in (b"__DATE__", b"__TIME__", b"__TIMESTAMP__"))
    if has_date and "SOURCE_DATE_EPOCH" not in os.environ:
        raise UncacheableError("it holds the time")
    files = [(places.as_in_object(path), hash_of(path)) for path in reads]
    macros = [option.words for option in call.preprocessor_options if option.flag in ("-D", "-U")]
    return Text(digest(files, macros, has_date and os.environ["SOURCE_DATE_EPOCH"]), reads, is_portable=True)


def names_asked_about(call: Call, reads: list[str]) -> set[str]:
    """Return what `__has_include` may have looked for. It finds a file without reading it, or finds none."""
    conditions = [os.fsencode(value) for value in call.values_of("-D")]
    for path in reads:
        text = b"" if path.endswith((".gch", ".pch")) else read(path)
        # A project's own headers may ask through a macro.
        if b"__has_" in text or not path.startswith("/usr/"):
            conditions += _CONDITION.findall(b"\n" + text)
    return set(map(os.fsdecode, _FILE_NAME.findall(b"\n".join(conditions))))


def _refuse_hidden_inputs(text: bytes, call: Call) -> None:
    # C joins strings that stand side by side.
    joined = _STRING_BREAK.sub(b"", text).lower()
    if b"incbin" in joined or _ASSEMBLER_INCLUDE.search(joined):
        raise UncacheableError("the assembler reads a file for it")
    if any(option.flag.startswith(MODULE_FLAGS) for option in call.options) and _MODULE.search(text):
        raise UncacheableError("it uses C++ modules")


def _precompiled_for_clang(call: Call, identity: Identity) -> list[str]:
    if not identity.is_clang:
        return []
    beside = [header + suffix for header in call.values_of("-include") for suffix in (".pch", ".gch")]
    return list(filter(os.path.isfile, dict.fromkeys([*call.values_of("-include-pch"), *beside])))


def _with_stable_markers(text: bytes, places: Places | None) -> bytes:
    """Name each file as the object will. Without `places`, the object names none."""
    pieces = _MARKER.split(text)
    paths = pieces[2::3]
    names = {path: os.fsencode(places.as_in_object(os.fsdecode(path))) if places else b"" for path in set(paths)}
    pieces[2::3] = [names[path] for path in paths]
    # GCC counts a further line for a long -D, though nothing is on it.
    pieces[1::3] = [b"" if path == b"<command-line>" else line for line, path in zip(pieces[1::3], paths)]
    return b"\n".join(pieces)
