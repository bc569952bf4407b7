"""Lists a command's options under headings, by what they are for."""

import click

#: By the options' names. One that is not here comes last.
_PURPOSES = {
    "When to record": "pid seconds every keep",
    "What to count": "enable include exclude all native stack threads timeline heap_at_gc subprocesses",
    "Which report": "live peak holders leaks gc tree timeline_report notes by sort top imports all_frames",
    "Filters": "module function type label thread process",
    "Output": "output format exact no_source",
    "While it runs": "control interval dump_at watch annotate marked",
}
_OTHER = "Other options"
_FEW_OPTIONS = 10


def _key(option: click.Option) -> str | None:
    """`--timeline` takes a step where it says what to record, and is a flag where it chooses a report."""
    return "timeline_report" if option.name == "timeline" and option.is_flag else option.name


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (one for one in self.get_params(ctx) if isinstance(one, click.Option))
        records = {_key(one): record for one in options if (record := one.get_help_record(ctx))}
        if len(records) <= _FEW_OPTIONS:
            super().format_options(ctx, formatter)
            return
        groups = {
            purpose: [records.pop(name) for name in names.split() if name in records]
            for purpose, names in _PURPOSES.items()
        }
        for purpose, lines in (groups | {_OTHER: list(records.values())}).items():
            if lines:
                with formatter.section(purpose):
                    formatter.write_dl(lines, col_max=22)
