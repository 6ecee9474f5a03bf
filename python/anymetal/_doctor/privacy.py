"""Takes out of a report what would identify the user, the machine or a project."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import sys

# Such folders say nothing of the user, and the report is clearer with them.
_PUBLIC = re.compile(r"/((usr|opt|tmp|var|Library|Applications)(/local)?)?")


class Censor:
    def __init__(self) -> None:
        homes = [os.environ.get("HOME", "")]
        users = [os.environ.get(name, "") for name in ("USER", "LOGNAME")]
        with contextlib.suppress(KeyError):
            account = pwd.getpwuid(os.getuid())
            homes.append(account.pw_dir)
            users += [account.pw_name, account.pw_gecos.partition(",")[0]]
        users += [os.path.basename(home.rstrip("/")) for home in homes]

        folders = {os.path.dirname(os.path.dirname(__file__)): "<anymetal>", sys.prefix: "<python>"}
        with contextlib.suppress(OSError):
            folders.setdefault(os.getcwd(), "<here>")
        folders |= {os.environ.get("TMPDIR", ""): "<temporary>"} | dict.fromkeys(homes, "~")
        host = os.uname().nodename
        self._words = dict.fromkeys([host, host.partition(".")[0]], "<host>")
        self._words |= dict.fromkeys(users, "<user>")
        # A user who is called cpu, say, must not hide the device.
        for word in ("", "cpu", "cuda", "metal", "anymetal"):
            self._words.pop(word, None)
        for folder, name in folders.items():
            if os.path.isabs(folder):
                forms = (os.path.normpath(folder), os.path.realpath(folder))
                self._words |= {form: name for form in forms if not _PUBLIC.fullmatch(form)}
        longest_first = sorted(self._words, key=len, reverse=True)
        choices = "|".join(map(re.escape, longest_first))
        self._pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._words[found[0]], text)
