"""report FOLDER [PAGE]: makes report.md, the plots and instructions.txt from samples.jsonl.

With a page, it also replaces those of the page's parts that have samples, and copies the plots into
the folder that is named like the page.
"""

import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from .cases import CASES, needs_rdma
from .page import pattern_of, patterns, rewritten
from .rows import Row, Table
from .samples import Samples

PLOTS = {
    Table.SIZE: ("sizes.svg", "Round-trip time against payload size"),
    Table.DISTRIBUTION: ("distribution.svg", "Percentiles of the round-trip time of 8 bytes"),
    Table.COLD: ("cold.svg", "The parts of a cold start"),
    Table.EFFICIENCY: ("efficiency.svg", "Efficiency against the length of a task"),
}


def measured_rows(samples: Samples) -> list[tuple[Row, Samples]]:
    """The rows that have samples, each with those of its case."""
    in_guest = bool(samples.of("guest", "machine"))
    rows = []
    for name, case in CASES.items():
        own = samples.of_case(name)
        for turns in case:
            for row in turns.rows:
                emulated = in_guest and needs_rdma(name) and row.key.endswith(("_us", "_per_second"))
                if own.of(turns.variant, row.who):
                    rows.append((replace(row, name=row.name + " (emulated)" * emulated, variant=turns.variant), own))
    return rows


def fill_tables(samples: Samples) -> dict[Table, list[list[str]]]:
    tables = defaultdict(list)
    for row, case in measured_rows(samples):
        for table, cells in row.lines(case):
            tables[table].append(cells)
    reasons = defaultdict(list)
    for sample in samples:
        if sample.failed:
            reasons[f"{sample.case} {sample.variant}", sample.who].append(sample.failed)
    for whose, texts in reasons.items():
        reason = texts[0].replace("`", "'").replace("|", "'")
        tables[Table.FAILURES].append([*whose, str(len(texts)), f"`{reason}`"])
    return {table: tables[table] for table in Table if table in tables}


def describe_machines(samples: Samples, has_emulated_rows: bool) -> str:
    sentences = []
    for sample in samples.of_case("machine"):
        if not (machine := sample.result):
            continue
        if sample.variant == "guest":
            if not has_emulated_rows:
                continue
            text = "Rows marked as emulated ran on Soft-RoCE in a guest with Linux {kernel}: "
            text += "their times are not a card's."
        else:
            text = "Measured on {date} on two cores of {processor}, with Linux {kernel}"
            text += " and the RDMA device {rdma_devices}" if machine["rdma_devices"] else ""
            text += "." if machine["two_hosts"] else ", within one host."
        if machine["two_hosts"]:
            text += " The `tcp` and `verbs` calls went to a second host."
        sentences.append(text.format(**machine))
    return "\n".join(sentences)


def markdown(samples: Samples, plot_folder: str = "") -> str:
    blocks = []
    for table, rows in fill_tables(samples).items():
        title, heads = table.value
        blocks.append(title and f"### {title}")
        if heads:
            rule = "|" + "---|" * len(heads.split("|"))
            blocks.append("\n".join([f"| {heads} |", rule, *(f"| {' | '.join(r)} |" for r in rows)]))
        else:
            blocks += [text for cells in rows for text in cells]
        if table in PLOTS:
            file, caption = PLOTS[table]
            blocks.append(f"![{caption}]({plot_folder}{file})")
    blocks.insert(0, describe_machines(samples, any("emulated" in block for block in blocks)))
    return "".join(f"{block}\n\n" for block in blocks if block)


def instructions_by_function(samples: Samples) -> str:
    """Instructions for each call. A build with -g tells inlined functions apart too."""
    by_object = defaultdict(list)
    for sample in samples.of_case("instructions"):
        for place in sample.result.get("places", []):
            by_object[place["object"]].append((f"{sample.variant} {place['end']}".strip(), place))
    counts: dict[tuple[str, str, str], float] = defaultdict(float)
    for file, places in by_object.items():
        functions = [""] * len(places)
        if Path(file).is_file():
            addresses = "\n".join(place["address"] for _, place in places)
            found = subprocess.check_output(["addr2line", "-Cfe", file], input=addresses, text=True)
            functions = found.splitlines()[::2]
        for (end, place), function in zip(places, functions, strict=True):
            counts[end, function[:110], Path(file).name] += place["instructions"]
    ordered = sorted(counts, key=lambda key: (key[0], -counts[key]))
    return "".join("\t".join([f"{counts[key]:7.1f}", *key]) + "\n" for key in ordered)


def draw_plots(folder: Path, samples: Samples) -> list[Path]:
    files = [folder / PLOTS[table][0] for table in fill_tables(samples) if table in PLOTS]
    if files:
        if not find_spec("matplotlib"):
            sys.exit("bench: the plots need matplotlib, which scripts/lib/make-venv installs")
        from .plots import draw

        for file in files:
            draw(file, measured_rows(samples))
    return files


def rewrite_page(page: Path, samples: Samples, plots: list[Path]) -> None:
    text = page.read_text()
    if not patterns(text):
        sys.exit(f"bench: {page} lacks the lines <!-- scripts/bench writes from here --> and <!-- to here -->")

    def contents(pattern: str) -> str:
        own = Samples(s for s in samples if s.case != "machine" and pattern_of(s.case, text) == pattern)
        return "\n" + markdown(Samples(samples.of_case("machine") + own), f"{page.stem}/") if own else ""

    page.with_suffix("").mkdir(exist_ok=True)
    for plot in plots:
        shutil.copy(plot, page.with_suffix(""))
    page.write_text(rewritten(text, contents))


def main(folder: Path, page: Path | None = None) -> None:
    for name in ["instructions.txt", *(file for file, _ in PLOTS.values())]:
        (folder / name).unlink(missing_ok=True)
    samples = Samples.read(folder / "samples.jsonl")
    (folder / "report.md").write_text(text := markdown(samples))
    print(text, end="", flush=True)
    if counts := instructions_by_function(samples):
        (folder / "instructions.txt").write_text(counts)
    plots = draw_plots(folder, samples)
    if page:
        rewrite_page(page, samples, plots)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
