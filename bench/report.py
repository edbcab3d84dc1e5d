"""The results of a benchmark run, as tables and as a chart."""

import statistics
from dataclasses import dataclass, field


@dataclass
class Results:
    """Times are in seconds and sizes in bytes, by row or tensor and then by system."""

    times: dict[str, dict[str, float]] = field(default_factory=dict)
    in_memory: dict[str, float] = field(default_factory=dict)
    targets: dict[str, float] = field(default_factory=dict)
    memory: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, dict[str, int]] = field(default_factory=dict)
    plain: dict[str, int] = field(default_factory=dict)  # bytes, or a sparse tensor's entries
    matmul: dict[str, float] = field(default_factory=dict)

    def peers(self, row: str) -> list[str]:
        return sorted(set(self.times[row]) - {"tensordb"}, key=self.times[row].__getitem__)

    def ratios(self) -> dict[str, float]:
        return {
            row: times[self.peers(row)[0]] / times["tensordb"]
            for row, times in self.times.items()
            if self.peers(row)
        }


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{float(f'{seconds * 1e3:.3g}'):g}"


def print_report(results: Results) -> None:
    ratios = results.ratios()
    if ratios:
        print("| Row | tensordb, ms | Fastest peer, ms | Ratio | Target | In RAM, ms | Peak, MiB |")
        print("|---|--:|---|--:|--:|--:|--:|")
    for row, ratio in ratios.items():
        times, peer = results.times[row], results.peers(row)[0]
        missed = " (missed)" if ratio < results.targets[row] else ""
        print(
            f"| {row} | {milliseconds(times['tensordb'])} | {peer}: {milliseconds(times[peer])} "
            f"| {ratio:.1f}x | {results.targets[row]}x{missed} "
            f"| {milliseconds(results.in_memory.get(row))} | {results.memory[row] >> 20} |"
        )
    if ratios:
        mean = statistics.geometric_mean(ratios.values())
        print(f"\nGeometric mean {mean:.1f}x, lowest {min(ratios.values()):.1f}x.\n")
    for name, sizes in results.sizes.items():
        plain = results.plain[name]
        figures = (
            f"{who} {size / plain if name == 's' else plain / size:.2f}"
            for who, size in sizes.items()
        )
        unit = "bytes an entry" if name == "s" else "compression"
        print(f"- `{name}`, {unit}: {'; '.join(figures)}")
    if results.matmul:
        figures = (f"{who} {milliseconds(seconds)} ms" for who, seconds in results.matmul.items())
        print(f"- matmul: {'; '.join(figures)}")


def save_chart(results: Results, path: str) -> None:
    import matplotlib.pyplot as plt

    ratios = results.ratios()
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 0.3 * len(ratios) + 1), layout="constrained")
    rows = [row.replace("`", "") for row in ratios]
    bars = axes.barh(rows, list(ratios.values()), color="#3b6ea5")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios.values()], padding=3)
    axes.set(xscale="log", xlim=(0.5, 2 * max(ratios.values())), xlabel="times the fastest peer")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)
