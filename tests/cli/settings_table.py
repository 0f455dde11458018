"""The table of settings in docs/settings.md, from the code. `make docs` writes it there."""

from collections import defaultdict
from pathlib import Path

import click

from stream_lp.cli import COMMANDS, main
from stream_lp.cli.options import SettingsCommand, title

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
MARK = "<!-- The rest of this page is written by `make docs`. -->\n"


def current_page():
    users, settings = defaultdict(list), {}
    for name in COMMANDS:
        command = main.get_command(click.Context(main), name)
        for group, declared in command.groups.values() if type(command) is SettingsCommand else []:
            # A group that only changes another's defaults is described on its command's page.
            base = group.__mro__[-2]
            users[base].append(f"`{name}`")
            if group is base:
                settings[base] = declared
    sections = [
        f"\n## {title(group)}\n\nFor {', '.join(users[group])}.\n\n"
        "| Key | Default | Meaning |\n| --- | --- | --- |\n" + "".join(map(row, settings[group]))
        for group in users
    ]
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "".join(sections)


def row(setting):
    meaning = setting.description
    if isinstance(setting.type, click.Choice):
        meaning += f" Values: {', '.join(f'`{choice}`' for choice in setting.type.choices)}."
    if setting.secret:
        meaning += " A secret."
    default = "false" if setting.preset is False else setting.shown_default
    return f"| `{setting.key}` | {default} | {meaning} |\n"


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
