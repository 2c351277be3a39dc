"""One call of a compiler: take its object from the cache or compile it, and record which.

An object's key is a hash of the compiler, its flags and the preprocessed text. ccache stores the object under that key,
here or remotely. It is shown the flags too, so that it can refuse one that it knows better than we do.
"""

from __future__ import annotations

import os
import sys
import time

from .call import Call, names_in_depfile
from .memo import Memo, Text, note_precompiled_header
from .places import Places
from .settings import CallRecord, Settings, append_record, load
from .tools import Identity, Scratch, UncacheableError, digest, hash_of, identity_of, program_hashes, read, run

LAUNCHER_VARIABLE = "SPLIT_BUILD_LAUNCHER"
"""Names the launcher under which the build meant to run the compiler."""
BACK_SCRIPT = '#!/bin/sh\n[ -n "$SPLIT_BUILD_WARNINGS" ] && exec cat "$SPLIT_BUILD_WARNINGS" >&2\n'
"""What ccache takes for the compiler. It fails while we look for an object, and succeeds once we have made one."""
_KEY_FORMAT = 1


class Front:
    def __init__(self, settings: Settings, words: list[str]) -> None:
        self._settings, self._asked = settings, words
        self._started_ns = time.time_ns()
        self._call = call = Call(words, settings.python_flags)
        self._places = Places(call, settings)
        self._scratch = Scratch(settings)
        launcher = settings.launchers.get(os.environ.get(LAUNCHER_VARIABLE, ""), [])
        self._launcher = launcher if call.compiles else []
        self._record = CallRecord(folder=self._places.working_folder, words=[*settings.compiler, *words])
        if call.compiles and not call.makes_precompiled_header:
            self._record.source, self._record.output = call.source, call.output

    def run(self) -> int:
        call, settings, record = self._call, self._settings, self._record
        try:
            if settings.links and call.links_library and not settings.is_nvcc:
                # Imported late: few calls link.
                from .linking.capture import link_and_keep
                from .linking.recompiling import Recompiler

                recompiler = Recompiler(settings, self._with_default_visibility)
                return link_and_keep(call, self._asked, settings, self._scratch, recompiler)
            status = self._through_cache() if settings.ccache and call.compiles and call.sources else self._as_asked()
            if status == 0:
                if settings.records_reads and record.reads is None:
                    record.reads = self._reads_of_plain_call()
                if settings.links and record.text and record.output and any(map(_hides, call.flags)):
                    record.hidden_object = hash_of(call.output)
                append_record(settings.record, record)
            return status
        finally:
            self._scratch.clear()

    def _with_default_visibility(self, earlier: CallRecord, output: str) -> bool:
        """The build may have changed a source since. The object serves only if the text is the same."""
        # This runs in a child process, so the folder need not be put back.
        os.chdir(earlier.folder)
        length = len(self._settings.compiler)
        words = Call(earlier.words[length:], self._settings.python_flags).words_without_outputs
        # Without the last flag, the compiler would no longer inline one exported function into another.
        words = [*(word for word in words if not _hides(word)), "-w", "-fno-semantic-interposition"]
        settings = Settings(**{**vars(self._settings), "compiler": earlier.words[:length]})
        again = Front(settings, [*words, "-c", "-o", output])
        return again.run() == 0 and again._record.text == earlier.text

    def _as_asked(self) -> int:
        return run([*self._launcher, *self._settings.compiler, *self._asked])

    def _through_cache(self) -> int:
        call, settings, record = self._call, self._settings, self._record
        try:
            identity = self._identity()
        except UncacheableError as error:
            record.obstacle = str(error)
            return self._as_asked()
        command = [*settings.compiler, *([] if settings.is_nvcc else self._places.flags), *call.words]
        record.flags = [self._places.without_base(flag) for flag in call.flags]
        try:
            text = self._text(identity)
        except UncacheableError as error:
            # Another cache would overlook the same.
            record.obstacle = str(error)
            return run(command)
        record.reads = text.reads if settings.records_reads else None
        record.text = text.digest
        record.reads_python = any(map(self._places.is_pythons, text.reads))
        name = os.path.basename(call.source)
        key = digest(
            _KEY_FORMAT, settings.namespace, identity.digest, record.flags, self._flag_files(), name, text.digest
        )
        if not call.makes_precompiled_header:
            return self._stored_or_compiled(key, command, text)
        # It holds the paths of its tree, so it serves no other.
        status = run(command)
        if status == 0 and os.path.isfile(call.output):
            note_precompiled_header(call.output, key, settings)
        return status

    def _identity(self) -> Identity:
        call, settings = self._call, self._settings
        if not settings.is_nvcc:
            return identity_of(settings.compiler, call.flags, call.language, settings, self._scratch)
        identity = identity_of([_host_compiler(call)], [], "c++", settings, self._scratch)
        tools = [os.path.join(os.path.dirname(os.path.realpath(settings.compiler[-1])), "ptxas"), *settings.compiler]
        more = [os.environ.get(name) for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")]
        flags = [self._places.without_base(flag) for flag in call.flags]
        identity.digest = digest(identity.digest, program_hashes(tools, settings), call.language, flags, more)
        return identity

    def _text(self, identity: Identity) -> Text:
        call, places, settings = self._call, self._places, self._settings
        if call.obstacle:
            raise UncacheableError(call.obstacle)
        memo = Memo(call, places, identity, settings) if settings.memo else None
        text = memo.recall() if memo else None
        if text:
            return text
        # Imported late: only a call that preprocesses needs `re`.
        from .text import as_nvcc_reads_it, names_asked_about, preprocessed

        if settings.is_nvcc:
            text = as_nvcc_reads_it(call, places, settings, self._scratch)
        else:
            text = preprocessed(call, places, identity, settings, self._scratch)
        if memo and text.is_portable and not any(map(places.is_pythons, text.reads)):
            memo.note(text, names_asked_about(call, text.reads))
        return text

    def _flag_files(self) -> list[str]:
        """Hash the files that flags name, such as a sanitizer's list of functions to leave alone."""
        named = [part for flag in self._call.flags for part in flag.replace("=", ",").split(",") if "." in part]
        own = self._settings.scripts
        return [hash_of(path) for path in named if os.path.isfile(path) and not path.startswith(own)]

    def _stored_or_compiled(self, key: str, command: list[str], text: Text) -> int:
        call, warnings = self._call, self._scratch.path(".warnings")
        self._record.is_reused = self._ccache(key, {}, warnings) == 0
        status = 0
        if not self._record.is_reused:
            status = self._compile(command, warnings)
            if status == 0 and os.path.isfile(call.output) and not any(map(self._has_changed, text.reads)):
                self._ccache(key, {"CCACHE_RECACHE": "1", "SPLIT_BUILD_WARNINGS": warnings}, os.devnull)
        elif call.depfile:
            call.write_depfile(text.reads)
        sys.stderr.buffer.write(read(warnings))
        return status

    def _compile(self, command: list[str], warnings: str) -> int:
        child = self._start_recompiling_early()
        # A ccache of the user's, in its direct mode, could hand us a stale object to keep.
        status = run([*self._launcher, *command], {**os.environ, "CCACHE_NODIRECT": "1"}, errors=warnings)
        if child:
            os.waitpid(child, 0)
        return status

    def _start_recompiling_early(self) -> int | None:
        """In a container the Pythons build in turn, and leave cores idle. The link will find the object cached."""
        settings, record = self._settings, self._record
        if not (settings.way_in and settings.links and any(map(_hides, self._call.flags))):
            return None
        from .linking.recompiling import Recompiler

        recompiler = Recompiler(settings, self._with_default_visibility)
        return recompiler.start(record, self._scratch.path(".o")) if recompiler.can_start_early(record) else None

    def _ccache(self, key: str, variables: dict[str, str], errors: str) -> int:
        """ccache takes a .i file for preprocessed text, and hashes that."""
        call, settings, key_file = self._call, self._settings, self._scratch.path(".i")
        with open(key_file, "w") as file:
            file.write(key)
        env = {name: value for name, value in os.environ.items() if not name.startswith(("CCACHE_", "SOURCE_DATE"))}
        # The key has these already, and a path in one would differ from tree to tree.
        shown = [] if settings.is_nvcc else [flag for flag in call.flags if flag.startswith("-f") and "/" not in flag]
        command = [settings.ccache, f"{settings.scripts}/back", *shown, "-c", key_file, "-o", call.output]
        return run(command, {**env, **settings.ccache_variables, **variables}, errors=errors)

    def _has_changed(self, path: str) -> bool:
        """If a file has changed since it was preprocessed, the object does not belong to the key."""
        return not os.path.exists(path) or self._started_ns < os.stat(path).st_mtime_ns <= time.time_ns()

    def _reads_of_plain_call(self) -> list[str] | None:
        call = self._call
        if not call.sources:
            return []
        # -MMD leaves out the headers of -isystem folders.
        if call.source and "-MD" in call.words and os.path.isfile(call.depfile):
            return names_in_depfile(os.fsdecode(read(call.depfile)))
        try:
            listing, _ = self._scratch.answer_of([*self._settings.compiler, *call.words_without_outputs, "-M", "-w"])
        except UncacheableError:
            return None
        return names_in_depfile(os.fsdecode(listing))


def _hides(flag: str) -> bool:
    return flag.startswith("-fvisibility") and flag != "-fvisibility=default"


def _host_compiler(call: Call) -> str:
    named = os.environ.get("NVCC_CCBIN", "gcc")
    for flag, following in zip(call.flags, [*call.flags[1:], ""]):
        if flag.startswith(("-ccbin", "--compiler-bindir")):
            named = flag.partition("=")[2] or following
    if os.path.isdir(named):
        return f"{named}/gcc"
    return next(filter(os.path.isfile, (os.path.join(folder, named) for folder in os.get_exec_path())), named)


def main() -> None:
    """The arguments are the file of the settings, and those for the compiler."""
    sys.exit(Front(Settings(**load(sys.argv[1])), sys.argv[2:]).run())
