"""What a pipeline reads beside its stdin. A rerun must not mix chunks from before and after a change."""

import os
import re
import shlex
from pathlib import Path

from icltools.backends.naming import content_name
from icltools.basics.hashing import digest, digest_file
from icltools.parts.code import code_of

_WORD = r"""((?:"[^"]*"|'[^']*'|\\.|[^\s"'|;&()<>\\])+)"""
FILE_OPTION = re.compile(rf"--(?:pool|model|embedder|synonyms|corpus|task|for|recipe|method)[ =]+{_WORD}")
SCRIPT = re.compile(r"[\w./~-]+\.(?:sh|py|jq|awk)\b(?!:)")
VARIABLE = re.compile(r"\$\{?[#!]?([A-Za-z_]\w*)")
PER_RUN = re.compile(
    r"SLURM_\w+|CUDA_VISIBLE_DEVICES|OMP_NUM_THREADS|HOSTNAME|TMPDIR|ICL_API_KEY|ICL_ENDPOINT|PATH|_"
)
"""Variables that say where a chunk runs, and may differ from one attempt to the next."""


def named_files(pipeline: str) -> dict[str, str]:
    """The content hashes of the files, models, plug-ins and scripts that it names."""
    words = [os.path.expandvars(shlex.split(word)[0]) for word in FILE_OPTION.findall(pipeline)]
    paths = [re.sub(r"(?<=\.py):\w+$", "", word) for word in words] + SCRIPT.findall(pipeline)
    read = [os.path.expanduser(path) for path in paths]  # noqa: PTH111
    named = {name: digest_file(Path(name)) if Path(name).is_file() else content_name(name) for name in read}
    named |= {f"code of {word}": code for word in words if (code := code_of(word))}
    return {**named, "ICL_MODEL": content_name(os.environ.get("ICL_MODEL") or "unset")}


def named_variables(pipeline: str) -> dict[str, str]:
    """Hashes of the values of the variables that it or its scripts name, since a value may be a secret."""
    scripts = [
        Path(name).read_text(errors="replace") for name in SCRIPT.findall(pipeline) if Path(name).is_file()
    ]
    names = VARIABLE.findall("\n".join([pipeline, *scripts]))
    return {
        name: digest(os.environ[name]) for name in names if name in os.environ and not PER_RUN.fullmatch(name)
    }
