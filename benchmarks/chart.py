"""Draw the speed-ups in the JSON that `run.py --json` writes. It needs Matplotlib."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt


def speed_up(row):
    times = {engine: cell["steady"] for engine, cell in row["cells"].items() if "steady" in cell}
    ours = times.pop("numstage")
    if row["gradient"]:
        times.pop("numpy", None)  # which ran only the function
    return min(times.values()) / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    rows = json.loads(options.measurements.read_text())
    names = list(dict.fromkeys(row["name"] for row in rows))
    gradients = {row["name"] for row in rows if row["gradient"]}

    figure, axes = plt.subplots(figsize=(7, 1 + 0.3 * len(names)), layout="constrained")
    for size, shift in (("small", -0.2), ("large", 0.2)):
        chosen = [row for row in rows if row["size"] == size]
        places = [names.index(row["name"]) + shift for row in chosen]
        axes.barh(places, [speed_up(row) - 1 for row in chosen], 0.38, left=1, label=size)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 4, 8], [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(names)), [x + " (gradient)" * (x in gradients) for x in names])
    axes.set(xlabel="speed-up over the best rival", ylim=(len(names) - 0.5, -0.5), xlim=(0.8, None))
    axes.legend()
    figure.savefig(options.picture, dpi=110)


if __name__ == "__main__":
    main()
