"""Calls to a shell, where one tool runs many commands."""

import re
from dataclasses import dataclass
from typing import Any

_SHELL = re.compile(r"(?i)bash|shell|terminal|console|^z?sh$|^exec")
_WORD = re.compile(r"""&&|\|\||[;|\n]|(?:"[^"]*"|'[^']*'|\d?>&\d|[^\s;|&"'])+""")
_PLAIN = re.compile(r"[a-z][a-z:_-]*")
_READ = 2_000  # characters: what follows is a script or a file's content
# Programs that only show something, or set the scene for the next command.
_LOOKS = frozenset(
    """[ awk cat cd date df diff du echo env export file find grep head jq less ls nl open printenv printf ps pwd rg sed
    set sleep sort source stat tail test tree type uname uniq view wc whereis which whoami
    """.split()  # noqa: SIM905
)
_LOOKING_SUBCOMMANDS = frozenset(
    "blame describe diff get grep help info inspect list log logs ls ps show status version".split()  # noqa: SIM905
)
_TAKES_FILES = frozenset("chmod chown cp create curl ln mkdir mv pytest rm rmdir ssh tar tee touch".split())  # noqa: SIM905
_RUNS_ANOTHER = frozenset(("sudo", "run", "exec", "compose", "npx", "uvx", "time", "-m"))


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join(self.words)

    @property
    def head(self) -> tuple[str, ...]:
        """The program and its subcommand, which name what is done: `git commit`, `uv run pytest`."""
        words = [word for word in self.words if not re.match(r"\w+=", word)] or ["env"]
        head, room = [words[0].rpartition("/")[2]], 1
        for word in words[1:]:
            room = 2 if head[-1] in _RUNS_ANOTHER and head[-1] != "compose" else room
            ended = head[-1] in _LOOKS or head[-1] in _TAKES_FILES
            if not room or ended or not (_PLAIN.fullmatch(word) or word in _RUNS_ANOTHER):
                break
            head.append(word)
            room -= word not in _RUNS_ANOTHER
        return tuple(head)

    @property
    def only_looks(self) -> bool:
        if any(re.fullmatch(r">>?(?!&|/dev/).*", word) for word in self.words if word != ">/dev/null"):
            return False
        head = self.head
        if head[0] == "sed" and any(word.startswith("-i") for word in self.words):
            return False
        asks = not {"--help", "--version"}.isdisjoint(self.words)
        return asks or head[0] in _LOOKS or (len(head) > 1 and head[-1] in _LOOKING_SUBCOMMANDS)


def command_line(tool: str, arguments: dict[str, Any]) -> str:
    """What the call gave a shell to run, or ''."""
    keys = ("command", "cmd", "commands", *(("input", "script") if _SHELL.search(tool) else ()))
    line = next((arguments[key] for key in keys if arguments.get(key)), "")
    if isinstance(line, list):  # ["bash", "-lc", "make"], or the words of one command
        line = line[-1] if line[1:2] in (["-c"], ["-lc"]) else " ".join(map(str, line))
    return line.strip() if isinstance(line, str) else ""


def commands_in(line: str) -> list[Command]:
    """Each command of a line. Of a pipeline only the first counts, since the rest shape its output."""
    found: list[list[str]] = [[]]
    piped = False
    for word in _WORD.findall(line[:_READ].partition("<<")[0].replace("\\\n", " ")):
        if word in ("&&", "||", ";", "\n"):
            found.append([])
            piped = False
        elif not (piped := piped or word == "|") and word != "2>&1":
            found[-1].append(word)
    return [Command(tuple(words)) for words in found if words and not words[0].startswith("#")]
